#include "kernel/pmu/event.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>

#include "base/nearest.h"
#include "base/scoped.h"
#include "base/text.h"
#include "kernel/pmu/ability.h"
#include "kernel/pmu/generic.h"
#include "kernel/pmu/perf-call.h"
#include "kernel/pmu/pfm.h"

struct lookup {
	const struct pmu_devices *devices;
	const struct pmu_member *member;
	struct pmu_event *event;
	struct fault *fault;
	int tracefs_err; /* why it is not known whether there is such a tracepoint */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable. */
#define for_each_device(device, lookup)                                    \
	for (const struct pmu_device *device = (lookup)->devices->items;   \
	     (lookup)->devices->count &&                                   \
	     device < (lookup)->devices->items + (lookup)->devices->count; \
	     device++)
/* NOLINTEND(bugprone-macro-parentheses) */

static int add_code(const struct lookup *lookup, struct pmu_code code)
{
	struct pmu_event *event = lookup->event;
	struct pmu_code *codes = reallocarray(event->codes, event->code_count + 1, sizeof(code));

	if (!codes)
		return fault_no_memory(lookup->fault);
	event->codes = codes;
	codes[event->code_count++] = code;
	return 0;
}

static bool is_hybrid(const struct lookup *lookup)
{
	return lookup->devices->kinds_of_core > 1;
}

static bool is_core(const struct pmu_device *device)
{
	return device->reach == PMU_ON_ITS_CORES || device->type == PERF_TYPE_RAW;
}

/* On a hybrid CPU, a raw code goes to the PMU's own type, and a generic one names it in config. */
static int add_on_core(const struct lookup *lookup, const struct pmu_device *core, uint32_t type,
		       uint64_t config)
{
	if (type == PERF_TYPE_RAW)
		type = core->type;
	else if (is_hybrid(lookup))
		config |= (uint64_t)core->type << PERF_PMU_TYPE_SHIFT;
	return add_code(lookup, (struct pmu_code){ type, { config }, core });
}

static int add_everywhere(const struct lookup *lookup, uint32_t type, uint64_t config)
{
	int err = 0;

	if (type == PERF_TYPE_SOFTWARE || type == PERF_TYPE_TRACEPOINT || !is_hybrid(lookup))
		return add_code(lookup, (struct pmu_code){ type, { config }, NULL });
	for_each_device (device, lookup)
		if (!err && device->reach == PMU_ON_ITS_CORES)
			err = add_on_core(lookup, device, type, config);
	return err;
}

static int add_terms(const struct lookup *lookup, const struct pmu_device *device)
{
	const struct pmu_member *member = lookup->member;
	struct pmu_code code = { .type = device->type, .device = device };
	struct generic_event generic;
	int err = terms_encode(device, member->body, member->name, code.config, lookup->fault);

	if (err == -ENXIO && is_core(device) && generic_event_find(member->body, &generic) &&
	    generic.type != PERF_TYPE_SOFTWARE)
		return add_on_core(lookup, device, generic.type, generic.config);
	return err ? err : add_code(lookup, code);
}

/* "imc" and "uncore_imc" both stand for uncore_imc_0, uncore_imc_1 and so on. */
static bool is_instance(const char *name, const char *family)
{
	static const char optional[] = "uncore_";
	size_t length = strlen(family);

	if (strncmp(name, family, length) != 0 && starts_with(name, optional))
		name += strlen(optional);
	if (strncmp(name, family, length) != 0)
		return false;
	name += length;
	return !*name || (*name == '_' && name[1] && !name[1 + strspn(name + 1, "0123456789")]);
}

static int find_in_pmu(struct lookup *lookup)
{
	const struct pmu_member *member = lookup->member;
	struct nearest nearest = { .wanted = member->pmu };
	int err = 0;

	for_each_device (device, lookup)
		if (strcmp(device->name, member->pmu) == 0)
			return add_terms(lookup, device);
	for_each_device (device, lookup) {
		nearest_offer(&nearest, device->name);
		if (!err && is_instance(device->name, member->pmu))
			err = add_terms(lookup, device);
	}
	if (err || lookup->event->code_count)
		return err;
	if (starts_with(member->pmu, "cpu") && !pmu_has_hardware())
		return fault_set(lookup->fault, -ENODEV, "%s: " PMU_NO_HARDWARE, member->name);
	return fault_set(lookup->fault, -ENXIO, "%s: no such PMU (the nearest is %s)", member->name,
			 nearest.best ?: "none, since /sys is not mounted");
}

/* Each of the finders below adds no code, and gives 0, for a name that it does not know. */

static int find_generic(struct lookup *lookup)
{
	struct generic_event generic;
	uint64_t config;

	if (raw_event_parse(lookup->member->body, &config))
		return add_everywhere(lookup, PERF_TYPE_RAW, config);
	if (!generic_event_find(lookup->member->body, &generic))
		return 0;
	lookup->event->kernel_only = generic.kernel_only;
	return add_everywhere(lookup, generic.type, generic.config);
}

static int find_in_sysfs(struct lookup *lookup)
{
	char terms[SYSFS_TEXT_SIZE];
	int err = 0;

	for_each_device (device, lookup)
		if (!err && sysfs_read_entry(device, "events", lookup->member->body, terms))
			err = add_terms(lookup, device);
	return err;
}

static int find_tracepoint(struct lookup *lookup)
{
	char text[sizeof(lookup->member->body)];
	char *name = memcpy(text, lookup->member->body, sizeof(text));
	const char *subsystem = strsep(&name, ":");
	uint64_t id;

	if (!name || strpbrk(name, ":.="))
		return 0;

	int err = perf_call_tracepoint_id(subsystem, name, &id);

	if (err) {
		lookup->tracefs_err = err == -ENOENT ? 0 : err;
		return 0;
	}
	lookup->event->kernel_only = true;
	return add_everywhere(lookup, PERF_TYPE_TRACEPOINT, id);
}

static int find_in_libpfm(struct lookup *lookup)
{
	struct pfm_code found[PFM_CODES_MAX];
	const char *reason;
	int count = pfm_encode(lookup->member->body, is_hybrid(lookup), found, &reason);
	int err = 0;

	if (count == -EINVAL)
		return fault_set(lookup->fault, -EINVAL, "%s: %s (" PMU_SEE_LIST ")",
				 lookup->member->name, reason);
	for (int i = 0; !err && i < count; i++) {
		struct pmu_code code = { .type = found[i].type };

		memcpy(code.config, found[i].config, sizeof(code.config));
		for_each_device (device, lookup)
			if (device->type == code.type)
				code.device = device;
		err = add_code(lookup, code);
	}
	return err;
}

static int offer(const struct pmu_listed *event, void *nearest)
{
	nearest_copy_offer(nearest, event->name);
	return 0;
}

static int refuse_unknown(const struct lookup *lookup)
{
	const struct pmu_member *member = lookup->member;
	struct nearest_copy nearest = { .nearest.wanted = member->body };
	struct generic_event generic;
	const char *alias;

	if (lookup->tracefs_err)
		return fault_set(lookup->fault, lookup->tracefs_err,
				 "%s: cannot look for it in tracefs: %s (run as root, or mount "
				 "tracefs where this user can read it)",
				 member->name, strerrordesc_np(-lookup->tracefs_err));
	if (strchr(member->body, ':'))
		return fault_set(lookup->fault, -ENXIO,
				 "%s: no such tracepoint, or event of this CPU (" PMU_SEE_LIST ")",
				 member->name);
	for (size_t i = 0; generic_event_at(i, &generic, &alias); i++) {
		nearest_copy_offer(&nearest, generic.name);
		if (alias)
			nearest_copy_offer(&nearest, alias);
	}
	(void)pmu_list_events(offer, &nearest);
	return fault_set(lookup->fault, -ENXIO, "%s: no such event (the nearest is %s)",
			 member->name, nearest.name);
}

static int find_event(struct lookup *lookup)
{
	static int (*const finders[])(struct lookup *) = { find_generic, find_in_sysfs,
							   find_tracepoint, find_in_libpfm };

	if (*lookup->member->pmu)
		return find_in_pmu(lookup);
	for (size_t i = 0; i < ARRAY_LENGTH(finders); i++) {
		int err = finders[i](lookup);

		if (err || lookup->event->code_count)
			return err;
	}
	return refuse_unknown(lookup);
}

int pmu_group_new(const char *spelling, struct pmu_group **out, struct fault *fault)
{
	AUTO(pmu_group) group = calloc(1, sizeof(*group));

	if (!group)
		return fault_no_memory(fault);

	int err = pmu_spelling_parse(spelling, strlen(spelling), &group->spelling, fault);

	if (err)
		return err;
	err = sysfs_read_devices(&group->devices);
	if (err)
		return fault_set(fault, err, "%s: cannot read the PMUs in /sys: %s (try again)",
				 spelling, strerrordesc_np(-err));
	while (!err && group->count < group->spelling->count) {
		struct pmu_event *event = &group->events[group->count];

		event->member = &group->spelling->members[group->count++];
		err = find_event(
			&(struct lookup){ &group->devices, event->member, event, fault, 0 });
	}
	if (!err)
		*out = TAKE(group);
	return err;
}

void pmu_group_free(struct pmu_group *group)
{
	for (size_t i = 0; i < group->count; i++)
		free(group->events[i].codes);
	free(group->devices.items);
	free(group->spelling);
	free(group);
}
