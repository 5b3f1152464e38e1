#include "sessiond/model/model.h"

#include <assert.h>

#include "sessiond/model/process.h"
#include "sessiond/model/trigger.h"

void model_init(struct registry *registry, uint32_t cpu_count)
{
	*registry = (struct registry){
		.cpu_count = cpu_count,
		/* An earlier daemon made fewer than one object per microsecond. */
		.last_id = wall_clock_now() / 1000,
		.sources.compare = array_compare_uint64,
		.session_index.compare = session_compare,
		.program_index.compare = program_compare,
		.process_index.compare = process_compare,
	};
	quotas_init(&registry->quotas);
	CDS_INIT_LIST_HEAD(&registry->sessions);
	CDS_INIT_LIST_HEAD(&registry->triggers);
	CDS_INIT_LIST_HEAD(&registry->programs);
	CDS_INIT_LIST_HEAD(&registry->processes);
	CDS_INIT_LIST_HEAD(&registry->changed_channels);
}

#define FREE_ALL(type, list)                                          \
	do {                                                          \
		struct type *item;                                    \
		struct type *next;                                    \
                                                                      \
		cds_list_for_each_entry_safe (item, next, list, link) \
			type##_free(item);                            \
	} while (0)

void model_destroy(struct registry *registry)
{
	FREE_ALL(process, &registry->processes);
	FREE_ALL(program, &registry->programs);
	FREE_ALL(trigger, &registry->triggers);
	FREE_ALL(session, &registry->sessions);
	assert(!registry->sources.root && !registry->program_index.root &&
	       !registry->process_index.root);
	quotas_destroy(&registry->quotas);
}
