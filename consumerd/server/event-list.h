/* The answer to a request to list the kernel's events. */
#pragma once

#include "proto/connection.h"
#include "proto/consumer.pb-c.h"

/* For workers. NULL if out of memory. */
struct packet *event_list_new(uint64_t id, const Consumer__ListEvents *request);
