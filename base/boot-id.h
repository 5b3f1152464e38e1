/* What tells this machine from another. */
#pragma once

#define BOOT_ID_SIZE 37

/* Empty if the kernel will not say. */
void boot_id_read(char id[BOOT_ID_SIZE]);
