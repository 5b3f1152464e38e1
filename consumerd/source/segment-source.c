#include "consumerd/source/segment-source.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "consumerd/source/segment-view.h"

/* Keeping a mapping saves its page faults at the next read, but address space is finite. */
#define LARGEST_KEPT_MAPPING (1ULL << 30)

/* A file that shrank would kill its readers with SIGBUS. */
#define REQUIRED_SEALS (F_SEAL_SHRINK | F_SEAL_GROW)

struct segment_source {
	struct source source;
	int fd;
	struct segment_layout layout;
	struct mapping_allowance *allowance;
	void *kept_mapping;
	struct extents extents;
	bool was_corrupt;
};

static bool keep_mapping(struct segment_source *segment, void *memory)
{
	if (segment->layout.size > LARGEST_KEPT_MAPPING)
		return false;
	if (atomic_fetch_sub(&segment->allowance->left, 1) > 0) {
		segment->kept_mapping = memory;
		return true;
	}
	atomic_fetch_add(&segment->allowance->left, 1);
	return false;
}

/* The keys are only walked for a cell that sessiond could not name, or while they are corrupt. */
static int read_view(struct segment_source *segment, const struct segment_view *view,
		     Consumer__Reading *reading)
{
	int err = view->slot_map && !segment->was_corrupt
			  ? segment_view_read_known_cells(view, reading)
			  : -ENOKEY;

	if (err != -ENOKEY)
		return err;
	reading_clear(reading);
	err = segment_view_read_keys(view, reading);
	if (err)
		return err;
	segment->was_corrupt = reading->corrupt;
	return segment_view_read_cells(view, reading);
}

static int read_extents(struct segment_source *segment, Consumer__Reading *reading)
{
	size_t size = segment->layout.size;
	void *memory = segment->kept_mapping;
	bool kept = memory != NULL;

	if (!kept) {
		memory = mmap(NULL, size, PROT_READ, MAP_SHARED, segment->fd, 0);
		if (memory == MAP_FAILED)
			return -errno;
		/* A core dump would read, and so allocate, every hole. */
		madvise(memory, size, MADV_DONTDUMP);
		kept = keep_mapping(segment, memory);
	}
	struct segment_view view = {
		.fd = segment->fd,
		.layout = &segment->layout,
		.memory = memory,
		.extents = &segment->extents,
		.slot_map = segment->source.slot_map,
	};
	int err = read_view(segment, &view, reading);

	if (!kept)
		munmap(memory, size);
	return err;
}

static int read_segment(struct source *source, Consumer__Reading *reading)
{
	struct segment_source *segment = (struct segment_source *)source;
	int err = extents_refresh(&segment->extents, segment->fd);

	return err || !segment->extents.count ? err : read_extents(segment, reading);
}

static int describe_segment(const struct source *source, struct fd_bundle *bundle)
{
	int err = fd_bundle_init(bundle, CONSUMER__KIND__KIND_SEGMENT, NULL, 0, 1);

	if (!err)
		bundle->fds[0] = ((const struct segment_source *)source)->fd;
	return err;
}

static void destroy_segment(struct source *source)
{
	struct segment_source *segment = (struct segment_source *)source;

	if (segment->kept_mapping) {
		munmap(segment->kept_mapping, segment->layout.size);
		atomic_fetch_add(&segment->allowance->left, 1);
	}
	extents_clear(&segment->extents);
	close(segment->fd);
	free(segment);
}

static int check_file(int fd, uint64_t size)
{
	/* The seals first: the size means nothing while it can change. */
	int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;

	if (seals < 0 || (seals & REQUIRED_SEALS) != REQUIRED_SEALS)
		return -EPERM;
	if (fstat(fd, &status) < 0)
		return -errno;
	if ((uint64_t)status.st_size != size)
		return -EINVAL;
	return (size_t)size == size ? 0 : -EFBIG;
}

int segment_source_new(int fd, uint32_t cpu_count, uint32_t max_key_count,
		       struct mapping_allowance *allowance, struct source **out)
{
	static const struct source_ops ops = { .read = read_segment,
					       .describe = describe_segment,
					       .destroy = destroy_segment };
	AUTO_CLOSE int file = fd;
	struct segment_layout layout;

	if (!segment_layout_init(&layout, cpu_count, max_key_count))
		return -EINVAL;
	int err = check_file(file, layout.size);

	if (err)
		return err;
	struct segment_source *segment = malloc(sizeof(*segment));

	if (!segment)
		return -ENOMEM;
	*segment = (struct segment_source){
		.source.ops = &ops,
		.fd = take_fd(&file),
		.layout = layout,
		.allowance = allowance,
	};
	*out = &segment->source;
	return 0;
}
