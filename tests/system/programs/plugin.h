/* A shared object that emits plugin:load, plugin:work and plugin:unload. */
#pragma once

void plugin_work(void);
