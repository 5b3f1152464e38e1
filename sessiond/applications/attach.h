/* Serves the attach socket: one request and one reply per connection. */
#pragma once

#include "sessiond/sockets/listener.h"

extern const struct service attach_service;
