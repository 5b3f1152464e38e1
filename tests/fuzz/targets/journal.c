/*
 * Parts 1 and 2 are entries of the configuration and of the state, and get their checksums here.
 * Parts 3 and 4 are bytes that go in those files as they are. Whatever is made of them has to come
 * back the same from the journals that are then written.
 */
#include <fcntl.h>
#include <string.h>

#include "proto/fd-bundle.h"
#include "sessiond/model/model.h"
#include "sessiond/persistence/replay.h"
#include "sessiond/persistence/save-state.h"
#include "tests/fuzz/support/parts.h"

#define BOOT_ID "00000000-0000-0000-0000-000000000000"
#define TYPE_COUNT 2
#define CPU_COUNT 2

/* So that a group or a kernel source in so many is lost. */
#define LOST_ONE_IN 5

typedef ARRAY(uint8_t) file_t;

static void append(file_t *file, const uint8_t *bytes, size_t size)
{
	REQUIRE(array_reserve(file, size + 1) && file->items);
	memcpy(file->items + file->count, bytes, size);
	file->count += size;
}

static void append_entry(file_t *file, enum journal_type type, struct bytes entry)
{
	uint8_t header[JOURNAL_HEADER_SIZE];

	journal_pack_header(type, header);
	if (!file->count)
		append(file, header, sizeof(header));
	journal_pack_record_header(entry.data, entry.size, header);
	append(file, header, JOURNAL_RECORD_HEADER_SIZE);
	append(file, entry.data, entry.size);
}

static void append_message(file_t *file, enum journal_type type, const ProtobufCMessage *message)
{
	AUTO_FREE uint8_t *bytes = malloc(protobuf_c_message_get_packed_size(message) + 1);

	REQUIRE(bytes);
	append_entry(file, type, (struct bytes){ bytes, protobuf_c_message_pack(message, bytes) });
}

static int compare_bundles(const void *a, const void *b)
{
	return COMPARE(((const struct fd_bundle *)a)->id, ((const struct fd_bundle *)b)->id);
}

static void bundle_free(void *bundle)
{
	fd_bundle_close(bundle);
	free(bundle);
}

static void add_bundle(struct index *bundles, uint64_t id, Consumer__Kind kind, bool loses_some)
{
	if ((loses_some && id % LOST_ONE_IN == 0) ||
	    index_find(bundles, &(struct fd_bundle){ .id = id }))
		return;

	struct fd_bundle *bundle = calloc(1, sizeof(*bundle));

	REQUIRE(bundle && fd_bundle_init(bundle, kind, NULL, 0, 1) == 0);
	bundle->id = id;
	bundle->fds[0] = open("/dev/null", O_RDONLY | O_CLOEXEC);
	REQUIRE(index_add(bundles, bundle));
}

static void pretend_consumer(const struct replay *replay, struct index *bundles, bool loses_some)
{
	const struct replayed *item;

	cds_list_for_each_entry (item, &replay->all, link) {
		const Journal__Kernel *kernel = item->message;

		if (item->type == &journal__process__descriptor)
			add_bundle(bundles, item->id, CONSUMER__KIND__KIND_PROCESS, loses_some);
		else if (item->type == &journal__group__descriptor)
			add_bundle(bundles, item->id, CONSUMER__KIND__KIND_SEGMENT, loses_some);
		else if (item->type == &journal__kernel__descriptor)
			for (size_t i = 0; i < kernel->n_sources; i++)
				add_bundle(bundles, kernel->sources[i]->id,
					   kernel->sources[i]->kind, loses_some);
	}
}

/* Programs get new IDs each time, and groups a new order, so neither is compared. */
struct digest {
	uint64_t size;
	size_t processes;
	size_t groups;
};

static struct digest write_again(struct registry *registry, struct saved_configuration *saved,
				 file_t files[TYPE_COUNT])
{
	struct saved_state state = { .run = JOURNAL__RUN__INIT };
	Journal__Configuration configuration;
	Journal__State entry;
	AUTO_ARENA arena = { 0 };

	state.run.boot_id = BOOT_ID;
	state.run.cpu_count = CPU_COUNT;
	REQUIRE(configuration_save(saved, registry, true, &arena, &configuration) == 0);
	REQUIRE(state_save(&state, registry, true, &arena, &entry) == 0);
	files[JOURNAL_CONFIGURATION].count = files[JOURNAL_STATE].count = 0;
	append_message(&files[JOURNAL_CONFIGURATION], JOURNAL_CONFIGURATION, &configuration.base);
	append_message(&files[JOURNAL_STATE], JOURNAL_STATE, &entry.base);

	struct digest digest = { configuration.n_objects, entry.n_processes, entry.n_groups };

	for (size_t i = 0; i < entry.n_channels; i++)
		digest.size += journal__channel__get_packed_size(entry.channels[i]);
	state_destroy(&state);
	return digest;
}

static struct digest restart(file_t files[TYPE_COUNT], bool is_own)
{
	struct index bundles = { .compare = compare_bundles };
	struct saved_configuration saved = { 0 };
	struct journal_reader readers[TYPE_COUNT];
	struct registry registry;
	struct replay replay;

	model_init(&registry, CPU_COUNT);
	registry.quotas.waived = true;
	replay_init(&replay, &registry);
	for (int type = 0; type < TYPE_COUNT; type++)
		journal_reader_init(&readers[type], type, files[type].items, files[type].count);
	REQUIRE(replay_configuration(&replay, &readers[JOURNAL_CONFIGURATION], &saved) == 0);
	REQUIRE(replay_state(&replay, &readers[JOURNAL_STATE], BOOT_ID) == 0);
	pretend_consumer(&replay, &bundles, !is_own);
	REQUIRE(replay_sources(&replay, &bundles) == 0);
	for (int type = 0; type < TYPE_COUNT; type++)
		REQUIRE(readers[type].offset <= readers[type].size &&
			(!is_own || readers[type].health == JOURNAL_WHOLE));
	REQUIRE(!is_own || (!replay.is_damaged && !replay.gaps));
	replay_destroy(&replay);

	struct digest digest = write_again(&registry, &saved, files);

	tdestroy(bundles.root, bundle_free);
	configuration_forget(&saved);
	model_destroy(&registry);
	return digest;
}

void fuzz_one(struct bytes input)
{
	file_t files[TYPE_COUNT] = { 0 };

	for (struct part part; part_take(&input, &part);) {
		enum journal_type type = (part.tag - 1) % TYPE_COUNT;

		if (part.type != PART_BYTES)
			continue;
		if (part.tag <= TYPE_COUNT)
			append_entry(&files[type], type, part.bytes);
		else
			append(&files[type], part.bytes.data, part.bytes.size);
	}

	struct digest first = restart(files, false);
	struct digest second = restart(files, true);

	REQUIRE(first.size == second.size && first.processes == second.processes &&
		first.groups == second.groups);
	for (int type = 0; type < TYPE_COUNT; type++)
		free(files[type].items);
}
