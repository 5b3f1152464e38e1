/* The input is a PMU event or a group. Each member's name has to spell that member by itself. */
#include <errno.h>
#include <string.h>

#include "kernel/pmu/event.h"
#include "tests/fuzz/support/fuzz.h"

static void check_member(const struct pmu_member *member)
{
	AUTO_FREE struct pmu_spelling *alone = NULL;
	struct fault fault;

	REQUIRE(!pmu_spelling_parse(member->name, strlen(member->name), &alone, &fault));
	REQUIRE(alone->count == 1 && pmu_member_equals(&alone->members[0], member));
	REQUIRE(strcmp(alone->members[0].name, member->name) == 0);
}

static void check_meaning(const struct pmu_spelling *spelling)
{
	struct fault fault = { .message = "" };
	struct pmu_group *group;

	if (pmu_group_new(spelling->text, &group, &fault)) {
		REQUIRE(fault.message[0]);
		return;
	}
	REQUIRE(group->count == spelling->count);
	for (size_t i = 0; i < group->count; i++)
		REQUIRE(group->events[i].code_count);
	pmu_group_free(group);
}

void fuzz_one(struct bytes input)
{
	const char *bytes = (const char *)input.data;
	size_t span = pmu_spelling_span(bytes, input.size);
	AUTO_FREE struct pmu_spelling *spelling = NULL;
	struct fault fault = { .message = "" };
	int err = pmu_spelling_parse(bytes, input.size, &spelling, &fault);

	if (err) {
		REQUIRE(err == -EINVAL && fault.message[0] && span <= input.size);
		return;
	}
	/* A list of spellings is never cut inside one. */
	REQUIRE(span == input.size);
	REQUIRE(spelling->count && spelling->count <= PMU_GROUP_MAX);
	for (size_t i = 0; i < spelling->count; i++)
		check_member(&spelling->members[i]);
	check_meaning(spelling);
}
