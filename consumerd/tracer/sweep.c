#include "consumerd/tracer/sweep.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/digest.h"
#include "consumerd/grow.h"

/* Fewer are not worth a grace period. */
#define MANY_SCHEMAS 1024

/* Digests of the names of a plan's keys, ascending. A collision only keeps a schema. */
struct names {
	uint64_t *items;
	size_t count;
};

static uint64_t digest_name(ProtobufCBinaryData name)
{
	return digest_bytes(DIGEST_START, name.data, name.len);
}

static int compare_names(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left;
	uint64_t b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static int list_names(struct names *names, const Tracer__Plan *plan)
{
	for (size_t i = 0; i < plan->n_bindings; i++) {
		const Tracer__Binding *binding = plan->bindings[i];

		if (GROW(names->items, names->count, names->count + binding->n_steps + 1))
			return -ENOMEM;
		for (size_t j = 0; j < binding->n_steps; j++)
			names->items[names->count++] = digest_name(binding->steps[j]->name);
	}
	if (names->count)
		qsort(names->items, names->count, sizeof(*names->items), compare_names);
	return 0;
}

static bool is_needed(const struct schema *schema, const void *context)
{
	const struct names *names = context;
	uint64_t name = digest_name(schema->form->name);

	return schema->has_records || (names->count && bsearch(&name, names->items, names->count,
							       sizeof(name), compare_names));
}

static bool has_many_unneeded(const struct schemas *schemas, const struct names *names)
{
	size_t count = 0;

	for (size_t i = 0; i < schemas->count; i++)
		count += !is_needed(&schemas->items[i], names);
	return count >= MANY_SCHEMAS;
}

/* A program that was replaced can still be adding a record. This waits for an RCU grace period. */
static bool outwait_old_programs(void)
{
	return syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) == 0;
}

void sweep_schemas(struct tracer *tracer, const Tracer__Plan *plan)
{
	struct names names = { 0 };

	if (tracer->schemas.count >= MANY_SCHEMAS && !list_names(&names, plan) &&
	    has_many_unneeded(&tracer->schemas, &names) && outwait_old_programs() &&
	    !records_find_new(&tracer->records, &tracer->store, &tracer->schemas))
		schemas_keep(&tracer->schemas, is_needed, &names);
	free(names.items);
}
