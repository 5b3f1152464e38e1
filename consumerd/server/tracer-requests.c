#include "consumerd/server/tracer-requests.h"

#include <string.h>

#include "consumerd/tracer/lookup.h"
#include "consumerd/tracer/update.h"

/* The messages of a list of events, which borrow its strings. */
struct listing {
	Tracer__Event *events;
	Tracer__Event **event_list;
	Tracer__Field *fields;
	Tracer__Field **field_list;
	size_t field_count;
};

static void listing_release(struct listing *listing)
{
	free(listing->events);
	free(listing->event_list);
	free(listing->fields);
	free(listing->field_list);
}

/* @event has to be the last, since its fields are at the end of the listing's. */
static void list_field(struct listing *listing, Tracer__Event *event, const struct field *field)
{
	Tracer__Field *wire = &listing->fields[listing->field_count];

	for (size_t i = 0; i < event->n_fields; i++)
		if (strcmp(event->fields[i]->name, field->name) == 0)
			return;
	tracer__field__init(wire);
	wire->name = (char *)field->name;
	wire->type = field->type;
	listing->field_list[listing->field_count++] = wire;
	event->n_fields++;
}

static int list_events(struct listing *listing, const struct kernel_events *found,
		       Tracer__Events *wire)
{
	Tracer__Event *last = NULL;
	size_t field_count = 1;

	for (size_t i = 0; i < found->count; i++)
		field_count += found->items[i].field_count;
	listing->events = calloc(found->count + 1, sizeof(*listing->events));
	listing->event_list = calloc(found->count + 1, sizeof(void *));
	listing->fields = calloc(field_count, sizeof(*listing->fields));
	listing->field_list = calloc(field_count, sizeof(void *));
	if (!listing->events || !listing->event_list || !listing->fields || !listing->field_list)
		return -ENOMEM;
	wire->events = listing->event_list;
	for (size_t i = 0; i < found->count; i++) {
		const struct kernel_event *event = &found->items[i];

		if (!last || !event_is_named(event, last)) {
			last = &listing->events[wire->n_events];
			wire->events[wire->n_events++] = last;
			*last = (Tracer__Event)TRACER__EVENT__INIT;
			last->type = event->type;
			last->provider = event->provider;
			last->name = event->name;
			last->fields = listing->field_list + listing->field_count;
		}
		last->site_count++;
		for (size_t j = 0; j < event->field_count; j++)
			list_field(listing, last, &event->fields[j]);
	}
	return 0;
}

struct packet *request_find_events(const Consumer__Request *request, struct peer_host *host)
{
	__attribute__((cleanup(finder_release))) struct finder finder = {
		.knowledge = &host->knowledge, .queries = &request->find_events, .query_count = 1
	};
	__attribute__((cleanup(listing_release))) struct listing listing = { 0 };
	Consumer__Reply reply = CONSUMER__REPLY__INIT;
	Tracer__Events events = TRACER__EVENTS__INIT;
	struct fault fault;
	const struct kernel_events *found = finder_find(&finder, 0, &fault);

	if (found && list_events(&listing, found, &events))
		return NULL;
	reply.id = request->id;
	reply.events = &events;
	events.status = finder.status;
	if (!found) {
		reply.error = ENOENT;
		reply.message = fault.message;
	}
	return packet_new(&reply.base);
}

struct setting {
	const Tracer__Plan *plan;
	struct knowledge *knowledge;
	struct outcome outcome;
	struct fault fault;
	bool was_found;
	int err;
};

static void update(struct source *source, uint64_t id, void *context)
{
	struct setting *setting = context;
	struct tracer *tracer = tracer_of(source);

	(void)id;
	setting->was_found = source;
	setting->err =
		tracer ? tracer_update(tracer, setting->plan, setting->knowledge, &setting->outcome)
		       : -ENOENT;
	if (setting->err)
		fault_from_call(&setting->fault, setting->err, "change the channel's BPF programs");
}

struct packet *request_set_tracer(const Consumer__Request *request, struct peer_host *host,
				  uint32_t cpu_count, struct source **created,
				  struct source **retired)
{
	const Tracer__Plan *plan = request->set_tracer;
	struct setting setting = { .plan = plan, .knowledge = &host->knowledge };
	Consumer__Reply reply = CONSUMER__REPLY__INIT;
	AUTO(source) source = NULL;

	if (plan->source)
		registry_visit(host->registry, &plan->source, 1, update, &setting);
	if (!setting.was_found && (plan->is_new || !plan->source)) {
		setting.err =
			tracer_create(cpu_count, plan->max_key_count, &source, &setting.fault);
		if (!setting.err)
			update(source, plan->source, &setting);
	}
	if (plan->source && !setting.err)
		*created = TAKE(source);
	if (plan->source && setting.outcome.retired.count)
		*retired = retired_links_new(&setting.outcome.retired);
	reply.id = request->id;
	reply.error = -setting.err;
	reply.message = setting.err ? setting.fault.message : reply.message;
	reply.failures = setting.outcome.failures;
	reply.n_failures = setting.outcome.failure_count;

	struct packet *packet = packet_new(&reply.base);

	outcome_release(&setting.outcome);
	return packet;
}
