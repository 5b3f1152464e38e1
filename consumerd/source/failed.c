#include "consumerd/source/source.h"

struct failed_source {
	struct source source;
	int err;
};

static int read_failed(struct source *source, Consumer__Reading *reading)
{
	(void)reading;
	return ((struct failed_source *)source)->err;
}

static void destroy_failed(struct source *source)
{
	free(source);
}

struct source *failed_source_new(int err)
{
	static const struct source_ops ops = { .read = read_failed, .destroy = destroy_failed };
	struct failed_source *failed = malloc(sizeof(*failed));

	if (!failed)
		return NULL;
	*failed = (struct failed_source){ .source.ops = &ops, .err = err };
	return &failed->source;
}
