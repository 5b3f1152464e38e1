#pragma once

void do_nothing(void);
