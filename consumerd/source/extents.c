#include "consumerd/source/extents.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"

/*
 * Seeking moves a file offset that applications share. That is harmless: each call's result
 * depends on its arguments alone, and nobody reads or writes at that offset.
 */

static int append(struct extents *extents, uint64_t start, uint64_t end)
{
	size_t count = extents->count;

	/* The hole after the last extent can fill between two seeks. */
	if (count && extents->items[count - 1].end == start) {
		extents->items[count - 1].end = end;
		return 0;
	}
	return array_append(extents, (struct extent){ start, end }) ? 0 : -ENOMEM;
}

int extents_scan(struct extents *extents, int fd)
{
	for (off_t offset = 0;;) {
		off_t start = lseek(fd, offset, SEEK_DATA);

		if (start < 0)
			return errno == ENXIO ? 0 : -errno;
		offset = lseek(fd, start, SEEK_HOLE);
		if (offset < 0)
			return -errno;
		/* An application that keeps punching this page out must not hold the scan here. */
		if (offset == start)
			offset += getpagesize();
		else if (append(extents, start, offset))
			return -ENOMEM;
	}
}

/*
 * A page is in the file's block count before anyone can write to it. So if the extents account for
 * every block, there is no other page, unless one of theirs was punched out; and that is a change.
 */
static bool still_hold(const struct extents *extents, const struct stat *status)
{
	uint64_t size = 0;

	for (size_t i = 0; i < extents->count; i++)
		size += extents->items[i].end - extents->items[i].start;
	return size && size == (uint64_t)status->st_blocks * S_BLKSIZE &&
	       status->st_ctim.tv_sec == extents->changed_at.tv_sec &&
	       status->st_ctim.tv_nsec == extents->changed_at.tv_nsec;
}

int extents_refresh(struct extents *extents, int fd)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return -errno;
	if (still_hold(extents, &status))
		return 0;
	extents->count = 0;
	extents->changed_at = status.st_ctim;
	return extents_scan(extents, fd);
}

void extents_clear(struct extents *extents)
{
	free(extents->items);
	*extents = (struct extents){ 0 };
}

const struct extent *extents_from(const struct extents *extents, uint64_t offset)
{
	size_t low = 0;

	for (size_t high = extents->count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (extents->items[middle].end <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low < extents->count ? &extents->items[low] : NULL;
}

bool extents_cover(const struct extents *extents, uint64_t offset, uint64_t size)
{
	const struct extent *extent = extents_from(extents, offset);

	return !size || (extent && extent->start <= offset && offset + size <= extent->end);
}

bool file_has_data(int fd, uint64_t offset, uint64_t size)
{
	uint64_t page_size = getpagesize();

	/* Page by page, since SEEK_HOLE would walk to the end of the extent, however long. */
	for (uint64_t page = offset / page_size * page_size; page < offset + size;
	     page += page_size) {
		if (lseek(fd, (off_t)page, SEEK_DATA) != (off_t)page)
			return false;
	}
	return true;
}
