#include "consumerd/adopt.h"

#include <errno.h>

#include "consumerd/bpf/tracer.h"
#include "consumerd/source/counter.h"

/* A parcel that is only kept for the session daemon. */
struct kept_source {
	struct source source;
	struct parcel parcel;
};

static int read_kept(struct source *source, Consumer__Reading *reading)
{
	(void)source;
	(void)reading;
	return -EINVAL;
}

static int describe_kept(const struct source *source, struct parcel *parcel)
{
	const struct parcel *kept = &((const struct kept_source *)source)->parcel;
	int err = parcel_init(parcel, kept->kind, kept->state, kept->state_size, kept->fd_count);

	for (size_t i = 0; !err && i < kept->fd_count; i++)
		parcel->fds[i] = kept->fds[i];
	return err;
}

static void destroy_kept(struct source *source)
{
	parcel_close(&((struct kept_source *)source)->parcel);
	free(source);
}

static int keep(struct parcel *parcel, struct source **out)
{
	static const struct source_ops ops = { .read = read_kept,
					       .describe = describe_kept,
					       .destroy = destroy_kept };
	struct kept_source *kept = malloc(sizeof(*kept));

	if (!kept)
		return -ENOMEM;
	*kept = (struct kept_source){ .source.ops = &ops, .parcel = *parcel };
	*parcel = (struct parcel){ 0 };
	*out = &kept->source;
	return 0;
}

int source_adopt(struct parcel *parcel, struct source **out)
{
	static source_adopter *const adopters[] = {
		[CONSUMER__KIND__KIND_COUNTER] = counter_adopt,
		[CONSUMER__KIND__KIND_PROCESS] = keep,
		[CONSUMER__KIND__KIND_BPF] = tracer_adopt,
		[CONSUMER__KIND__KIND_LISTENER] = keep,
	};
	size_t kind = parcel->kind;

	if (kind >= ARRAY_LENGTH(adopters) || !adopters[kind])
		return -EOPNOTSUPP;
	return adopters[kind](parcel, out);
}
