#include "consumerd/source/source.h"

#include <errno.h>
#include <poll.h>

static bool is_well_formed(const Consumer__SlotMap *slot_map)
{
	const Consumer__Reading *baseline = slot_map->baseline;

	return !baseline ||
	       ((slot_map->bits == 32 || slot_map->bits == 64) &&
		baseline->n_slots == baseline->n_values && baseline->n_cpus == baseline->n_values &&
		baseline->n_wrapped == baseline->n_wraps);
}

Consumer__SlotMap *slot_map_copy(const Consumer__SlotMap *slot_map)
{
	return is_well_formed(slot_map) ? message_clone(slot_map) : NULL;
}

/* A source with nothing to read: a bundle that is only kept for the session daemon, or an error. */
struct inert_source {
	struct source source;
	struct fd_bundle bundle;
	int err;
};

static int read_inert(struct source *source, const struct read_options *options,
		      Consumer__Reading *reading)
{
	(void)options;
	(void)reading;
	return ((struct inert_source *)source)->err;
}

static int describe_inert(const struct source *source, struct fd_bundle *bundle)
{
	const struct fd_bundle *kept = &((const struct inert_source *)source)->bundle;
	int err = fd_bundle_init(bundle, kept->kind, kept->state, kept->state_size, kept->fd_count);

	for (size_t i = 0; !err && i < kept->fd_count; i++)
		bundle->fds[i] = kept->fds[i];
	return err;
}

static void destroy_inert(struct source *source)
{
	fd_bundle_close(&((struct inert_source *)source)->bundle);
	free(source);
}

struct source *failed_source_new(int err)
{
	static const struct source_ops ops = { .read = read_inert, .destroy = destroy_inert };
	struct inert_source *failed = malloc(sizeof(*failed));

	if (!failed)
		return NULL;
	*failed = (struct inert_source){ .source.ops = &ops, .err = err };
	return &failed->source;
}

int source_keep(struct fd_bundle *bundle, struct source **out)
{
	static const struct source_ops ops = { .read = read_inert,
					       .describe = describe_inert,
					       .destroy = destroy_inert };

	*out = failed_source_new(-EOPNOTSUPP);
	if (!*out)
		return -ENOMEM;
	(*out)->ops = &ops;
	((struct inert_source *)*out)->bundle = *bundle;
	*bundle = (struct fd_bundle){ 0 };
	return 0;
}

bool source_may_have_counts(const struct source *source)
{
	if (source->ops->read != read_inert)
		return true;

	const struct fd_bundle *kept = &((const struct inert_source *)source)->bundle;

	for (size_t i = 0; kept->kind == CONSUMER__KIND__KIND_LISTENER && i < kept->fd_count; i++)
		if (poll(&(struct pollfd){ .fd = kept->fds[i], .events = POLLIN }, 1, 0) > 0)
			return true;
	return false;
}
