#include "sessiond/model/start-time.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/scoped.h"

/* In /proc/PID/stat, counted from the field after the name. */
#define START_TIME_FIELD 20

uint64_t process_start_time(uint32_t pid)
{
	char text[1024];

	snprintf(text, sizeof(text), "/proc/%u/stat", pid);

	AUTO_CLOSE int fd = open(text, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);

	if (size <= 0)
		return 0;
	text[size] = '\0';

	const char *field = strrchr(text, ')');

	for (int i = 0; field && i < START_TIME_FIELD; i++)
		field = strchr(field + 1, ' ');
	return field ? strtoull(field, NULL, 10) : 0;
}

bool pid_is_reused(uint32_t pid, uint64_t started_at)
{
	uint64_t now_started_at = started_at ? process_start_time(pid) : 0;

	return now_started_at && now_started_at != started_at;
}
