/*
 * The boot ID is a random text that the kernel picks at boot. It tells this machine from another,
 * and this boot from the last.
 */
#pragma once

#include "base/read-file.h"

#define BOOT_ID_SIZE 37

/* Empty if the kernel will not say. */
static inline void boot_id_read(char id[BOOT_ID_SIZE])
{
	read_short_file(id, BOOT_ID_SIZE, "/proc/sys/kernel/random/boot_id");
}
