#include "base/boot-id.h"

#include <fcntl.h>

#include "base/scoped.h"

void boot_id_read(char id[BOOT_ID_SIZE])
{
	AUTO_CLOSE int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? 0 : read(fd, id, BOOT_ID_SIZE - 1);

	id[length > 0 ? length : 0] = '\0';
}
