/* A header, a role for each descriptor, and whatever a newer release adds. */
#include "kernel/pmu/state.h"

#include <errno.h>
#include <string.h>

#include "base/scoped.h"
#include "proto/feature-bits.h"

struct header {
	uint64_t version; /* its upper half has the features that it requires */
	struct pmu_layout layout;
};

_Static_assert(sizeof(struct header) == 1064 && sizeof(struct pmu_role) == 4,
	       "another layout needs a feature bit, and a reader for this one");

uint8_t *pmu_state_write(const struct pmu_counters *counters, size_t *size)
{
	struct header header = { PROTOCOL_VERSION, counters->layout };
	size_t roles_size = counters->count * sizeof(struct pmu_role);
	uint8_t *bytes = malloc(sizeof(header) + roles_size);

	if (!bytes)
		return NULL;
	memcpy(mempcpy(bytes, &header, sizeof(header)), counters->roles, roles_size);
	*size = sizeof(header) + roles_size;
	return bytes;
}

static bool layout_is_valid(const struct pmu_layout *layout)
{
	return layout->scope_type <= PMU_SCOPE_PROCESS && layout->member_count &&
	       layout->member_count <= PMU_GROUP_MAX && layout->cpu_count <= LIMIT_CPUS;
}

static bool role_is_valid(struct pmu_role role, const struct pmu_layout *layout)
{
	if (role.member >= layout->member_count && role.member != PMU_STOPWATCH)
		return false;
	if (role.cpu == PMU_ANY_CPU)
		return !role.is_canary;
	return role.cpu >= 0 && (uint32_t)role.cpu < layout->cpu_count;
}

int pmu_state_read(const uint8_t *bytes, size_t size, int *fds, size_t fd_count,
		   struct pmu_counters **out)
{
	struct header header;

	if (size < sizeof(header))
		return -EBADMSG;
	memcpy(&header, bytes, sizeof(header));
	if ((uint32_t)header.version < PROTOCOL_VERSION ||
	    !features_cover(HANDOVER_FEATURES, header.version >> 32))
		return -EPROTONOSUPPORT;
	if (!layout_is_valid(&header.layout) || !fd_count ||
	    size - sizeof(header) < fd_count * sizeof(struct pmu_role))
		return -EBADMSG;

	AUTO(pmu_counters) counters = pmu_counters_new(fd_count);

	if (!counters)
		return -ENOMEM;
	counters->layout = header.layout;
	memcpy(counters->roles, bytes + sizeof(header), fd_count * sizeof(struct pmu_role));
	for (size_t i = 0; i < fd_count; i++)
		if (!role_is_valid(counters->roles[i], &header.layout))
			return -EBADMSG;
	for (; counters->count < fd_count; counters->count++)
		counters->fds[counters->count] = take_fd(&fds[counters->count]);
	*out = TAKE(counters);
	return 0;
}
