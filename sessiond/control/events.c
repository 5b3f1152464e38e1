#include <errno.h>
#include <stdlib.h>

#include "base/array.h"
#include "proto/message.h"
#include "sessiond/control/command.h"
#include "sessiond/model/program.h"

/* That take about as long to read as a site takes to list. */
#define VALUES_PER_SITE 8

struct found_site {
	const struct site *site;
	const struct program *program;
	size_t order; /* keeps a program's sites together */
};

static int compare_sites(const struct site *a, const struct site *b)
{
	int order = strcmp(a->name, b->name);

	if (!order)
		order = COMPARE(a->level, b->level);
	if (!order)
		order = COMPARE(a->field_count, b->field_count);
	for (size_t i = 0; !order && i < a->field_count; i++) {
		order = strcmp(a->fields[i].name, b->fields[i].name);
		if (!order)
			order = COMPARE(a->fields[i].type, b->fields[i].type);
	}
	return order;
}

static int compare_found(const void *left, const void *right)
{
	const struct found_site *a = left;
	const struct found_site *b = right;
	int order = compare_sites(a->site, b->site);

	return order ? order : COMPARE(a->order, b->order);
}

static bool is_listed(const struct command_call *call, const struct program *program)
{
	return program->process_count && realm_covers(call->client->user.realm, program->uid);
}

static size_t count_sites(const struct command_call *call)
{
	const struct program *program;
	size_t total = 0;

	cds_list_for_each_entry (program, &call->daemon->registry.programs, link)
		total += is_listed(call, program) ? program->site_count : 0;
	return total;
}

/* Sorted; NULL if memory runs out. */
static struct found_site *find_sites(const struct command_call *call, size_t total)
{
	const struct cds_list_head *programs = &call->daemon->registry.programs;
	const struct program *program;
	size_t count = 0;
	struct found_site *found = arena_new(call->arena, struct found_site, total);

	if (!found)
		return NULL;
	cds_list_for_each_entry (program, programs, link)
		for (size_t i = 0; is_listed(call, program) && i < program->site_count;
		     i++, count++)
			found[count] = (struct found_site){ &program->sites[i], program, count };
	qsort(found, count, sizeof(*found), compare_found);
	return found;
}

static Rpc__Event *make_event(struct arena *arena, const struct site *site)
{
	Rpc__Event *event = wire_new(arena, &rpc__event__descriptor);

	if (!event)
		return NULL;
	event->name = wire_string(site->name);
	event->level = site->level;
	event->fields = wire_new_list(arena, &rpc__field__descriptor, site->field_count);
	if (!event->fields)
		return NULL;
	for (; event->n_fields < site->field_count; event->n_fields++) {
		event->fields[event->n_fields]->name =
			wire_string(site->fields[event->n_fields].name);
		event->fields[event->n_fields]->type =
			(Rpc__FieldType)site->fields[event->n_fields].type;
	}
	return event;
}

int command_list_events(const struct command_call *call)
{
	Rpc__Events list = RPC__EVENTS__INIT;
	Rpc__Reply reply = RPC__REPLY__INIT;
	struct account *account = call->client->peer.account;
	size_t count = count_sites(call);

	if (count * VALUES_PER_SITE > account_limit(account, RESOURCE_READ_SIZE))
		return quota_deny(account, RESOURCE_READ_SIZE, 0, count * VALUES_PER_SITE);

	const struct found_site *found = find_sites(call, count);

	list.events = arena_new(call->arena, Rpc__Event *, count);
	if (!found || !list.events)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		bool is_new = !i || compare_sites(found[i - 1].site, found[i].site) != 0;

		if (is_new)
			list.events[list.n_events++] = make_event(call->arena, found[i].site);

		Rpc__Event *event = list.events[list.n_events - 1];

		if (!event)
			return -ENOMEM;
		event->site_count++;
		if (is_new || found[i - 1].program != found[i].program)
			event->process_count += found[i].program->process_count;
	}
	reply.body_case = RPC__REPLY__BODY_EVENTS;
	reply.events = &list;
	return client_reply(call->client, &reply);
}
