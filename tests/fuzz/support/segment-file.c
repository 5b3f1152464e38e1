#include "tests/fuzz/support/segment-file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "tests/fuzz/support/parts.h"

int segment_file_create(enum segment_format format)
{
	int fd = memfd_create("segment", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	struct segment_layout layout;

	REQUIRE(segment_layout_init(&layout, SEGMENT_FILE_CPUS, SEGMENT_FILE_KEYS, format));
	REQUIRE(ftruncate(fd, (off_t)layout.size) == 0);
	REQUIRE(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0);
	return fd;
}

void segment_file_write(int fd, struct bytes patch)
{
	struct part offset;
	struct part contents;
	struct stat state;

	if (!part_take(&patch, &offset) || !part_take(&patch, &contents))
		return;
	REQUIRE(fstat(fd, &state) == 0);

	uint64_t start = offset.number % state.st_size;
	uint64_t room = state.st_size - start;
	size_t size = contents.bytes.size < room ? contents.bytes.size : room;

	REQUIRE(pwrite(fd, contents.bytes.data, size, (off_t)start) == (ssize_t)size);
}
