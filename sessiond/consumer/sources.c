#include "sessiond/consumer/sources.h"

#include <errno.h>
#include <string.h>

#include "sessiond/applications/late-reports.h"
#include "sessiond/applications/reaper.h"
#include "sessiond/model/channel.h"
#include "sessiond/model/counter.h"
#include "sessiond/model/sample.h"
#include "sessiond/model/tracer.h"
#include "sessiond/rules/rules.h"

void sources_add_segment(struct daemon *daemon, const struct group *group)
{
	Consumer__AddSegment segment = CONSUMER__ADD_SEGMENT__INIT;
	Consumer__Request request = CONSUMER__REQUEST__INIT;

	segment.source = group->source.id;
	segment.max_key_count = group->source.channel->keys.limit;
	request.body_case = CONSUMER__REQUEST__BODY_ADD_SEGMENT;
	request.add_segment = &segment;
	consumer_link_tell(&daemon->consumer, &request, group->segment_fd);
}

void sources_removed(struct registry *registry, struct source *source)
{
	struct daemon *daemon = caa_container_of(registry, struct daemon, registry);

	if (source->type == SOURCE_SEGMENT) {
		consumer_link_withdraw(&daemon->consumer, group_of(source)->segment_fd);
		journal_note_removal(daemon, source->id);
	}
	custody_release_later(daemon, source->id, source->ended);
}

/* Only if this daemon had no descriptors to spare for its copy. */
static void salvage(struct source *source)
{
	sample_salvage(source);
	source->channel->drops[DROP_DAEMON_GAP]++;
	channel_touch(source->channel);
}

static void refill_channel(struct daemon *daemon, struct channel *channel)
{
	struct source *source;

	cds_list_for_each_entry (source, &channel->sources, link) {
		if (source->type == SOURCE_SEGMENT)
			sources_add_segment(daemon, group_of(source));
		else if (source_is_open(source) && !custody_offer(daemon, source->id))
			salvage(source);
	}
}

void sources_refill(struct consumer_link *link)
{
	struct daemon *daemon = caa_container_of(link, struct daemon, consumer);
	struct session *session;
	struct channel *channel;

	/*
	 * First: if this is cut short, a segment without its pidfd would pass for a dead process's.
	 */
	watch_refill(daemon);
	cds_list_for_each_entry (session, &daemon->registry.sessions, link)
		cds_list_for_each_entry (channel, &session->channels, link)
			refill_channel(daemon, channel);
	late_reports_refill(daemon);
	if (!daemon->stopping)
		rules_update_counters(daemon, NULL);
}

bool source_is_open(struct source *source)
{
	if (source->type == SOURCE_TRACER)
		return tracer_of(source)->is_open;
	return source->type == SOURCE_SEGMENT || counter_of(source)->state == COUNTER_OPEN;
}

int sources_decode_cells(const Consumer__Reading *wire, cells_t *cells)
{
	if (wire->n_slots != wire->n_values || wire->n_cpus != wire->n_values ||
	    wire->n_wrapped != wire->n_wraps)
		return -EPROTO;
	if (!array_reserve(cells, wire->n_values))
		return -ENOMEM;
	for (size_t i = 0; i < wire->n_values; i++)
		cells->items[cells->count++] = (struct cell){ wire->slots[i],
							      wire->cpus[i],
							      { .value = wire->values[i] } };
	for (size_t i = 0; i < wire->n_wrapped; i++) {
		if (wire->wrapped[i] >= cells->count)
			return -EPROTO;
		cells->items[wire->wrapped[i]].sum.wraps = wire->wraps[i];
	}
	return 0;
}

int sources_decode_keys(const Consumer__Reply *wire, struct arena *arena, struct reply_keys *out)
{
	struct field_key *keys = arena_new(arena, struct field_key, wire->n_keys);

	if (!keys)
		return -ENOMEM;
	for (size_t i = 0; i < wire->n_keys; i++) {
		const Consumer__FieldKey *key = wire->keys[i];

		if (key->kind >= RECORD_KIND_COUNT || key->text.len > LIMIT_KEY_LENGTH ||
		    key->name_length > key->text.len)
			return -EPROTO;
		keys[i] = (struct field_key){
			.kind = key->kind,
			.text = arena_copy(arena, key->text.data, key->text.len),
			.name_length = key->name_length,
			.lowest = key->lowest,
			.highest = key->highest,
		};
		if (!keys[i].text)
			return -ENOMEM;
	}
	*out = (struct reply_keys){ keys, wire->n_keys };
	return 0;
}

int sources_link_keys(const Consumer__Reading *wire, struct reading *reading,
		      struct reply_keys keys)
{
	if (wire->n_key_slots != wire->n_key_numbers)
		return -EPROTO;
	for (size_t i = 0; i < wire->n_key_numbers; i++)
		if (wire->key_numbers[i] >= keys.count)
			return -EPROTO;
	reading->key_slots = wire->key_slots;
	reading->key_numbers = wire->key_numbers;
	reading->key_count = wire->n_key_slots;
	reading->keys = keys.items;
	return 0;
}

int sources_decode(struct daemon *daemon, const Consumer__Reading *wire, struct reading *reading,
		   struct reply_keys keys, struct refusal *refusal)
{
	struct source *source = reading->source;

	if (wire->error) {
		/* It may have been out of descriptors when it was first offered this one. */
		if (source->type == SOURCE_SEGMENT) {
			custody_release(daemon, source->id);
			sources_add_segment(daemon, group_of(source));
		} else {
			custody_offer(daemon, source->id);
		}
		return refuse(refusal, REFUSAL_SYSTEM,
			      "the consumer cannot read a group of channel '%s': %s",
			      source->channel->name, strerror((int)wire->error));
	}
	reading->corrupt = wire->corrupt;
	reading->misses_a_cpu = wire->misses_a_cpu;
	reading->may_miss_threads = wire->may_miss_threads;
	reading->user_only = wire->user_only;

	int err = sources_decode_cells(wire, &reading->cells);

	return err ? err : sources_link_keys(wire, reading, keys);
}
