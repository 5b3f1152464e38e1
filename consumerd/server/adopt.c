#include "consumerd/server/adopt.h"

#include <errno.h>

#include "consumerd/source/counter.h"
#include "consumerd/tracer/tracer.h"

/* A bundle that is only kept for the session daemon. */
struct kept_source {
	struct source source;
	struct fd_bundle bundle;
};

static int read_kept(struct source *source, Consumer__Reading *reading)
{
	(void)source;
	(void)reading;
	return -EINVAL;
}

static int describe_kept(const struct source *source, struct fd_bundle *bundle)
{
	const struct fd_bundle *kept = &((const struct kept_source *)source)->bundle;
	int err = fd_bundle_init(bundle, kept->kind, kept->state, kept->state_size, kept->fd_count);

	for (size_t i = 0; !err && i < kept->fd_count; i++)
		bundle->fds[i] = kept->fds[i];
	return err;
}

static void destroy_kept(struct source *source)
{
	fd_bundle_close(&((struct kept_source *)source)->bundle);
	free(source);
}

static int keep(struct fd_bundle *bundle, struct source **out)
{
	static const struct source_ops ops = { .read = read_kept,
					       .describe = describe_kept,
					       .destroy = destroy_kept };
	struct kept_source *kept = malloc(sizeof(*kept));

	if (!kept)
		return -ENOMEM;
	*kept = (struct kept_source){ .source.ops = &ops, .bundle = *bundle };
	*bundle = (struct fd_bundle){ 0 };
	*out = &kept->source;
	return 0;
}

int source_adopt(struct fd_bundle *bundle, struct source **out)
{
	static source_adopter *const adopters[] = {
		[CONSUMER__KIND__KIND_COUNTER] = counter_adopt,
		[CONSUMER__KIND__KIND_PROCESS] = keep,
		[CONSUMER__KIND__KIND_BPF] = tracer_adopt,
		[CONSUMER__KIND__KIND_LISTENER] = keep,
	};
	size_t kind = bundle->kind;

	if (kind >= ARRAY_LENGTH(adopters) || !adopters[kind])
		return -EOPNOTSUPP;
	return adopters[kind](bundle, out);
}
