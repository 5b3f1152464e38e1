#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "kernel/pmu/spelling.h"
#include "kernel/pmu/sysfs.h"
#include "tests/unit/pmu/pretended.h"

static struct fault fault;

static struct pmu_spelling *parse(const char *text)
{
	struct pmu_spelling *spelling = NULL;

	ck_assert_msg(!pmu_spelling_parse(text, strlen(text), &spelling, &fault), "%s",
		      fault.message);
	return spelling;
}

/* Each member as NAME=PMU|BODY|MODES. */
static const char *const good[][2] = {
	{ "cs", "cs=|context-switches|0 " },
	{ "cycles:u", "cycles:u=|cpu-cycles|1 " },
	{ "l1-dcache-loads:ku", "l1-dcache-loads:ku=|L1-dcache-loads|3 " },
	{ "r0x01A8:k", "r0x01A8:k=|r1a8|2 " },
	{ "sched:sched_switch:k", "sched:sched_switch:k=|sched:sched_switch|2 " },
	{ "skl::L1D:REPLACEMENT:c=1:u:k",
	  "skl::L1D:REPLACEMENT:c=1:u:k=|skl::L1D:REPLACEMENT:c=1|3 " },
	{ "cpu/event=0x3c,inv/u", "cpu/event=0x3c,inv/u=cpu|event=0x3c,inv|1 " },
	{ "msr/tsc/:k", "msr/tsc/:k=msr|tsc|2 " },
	{ "{a,p/b,c/,d:k}:u", "a:u=|a|1 p/b,c/:u=p|b,c|1 d:k=|d|2 " },
	{ "{faults:u,faults:k}", "faults:u=|page-faults|1 faults:k=|page-faults|2 " },
};

LOOP_TEST(a_spelling_comes_apart_into_its_members, ARRAY_LENGTH(good))
{
	AUTO_FREE struct pmu_spelling *spelling = parse(good[i][0]);
	char text[2048];
	size_t length = 0;

	for (size_t j = 0; j < spelling->count; j++) {
		const struct pmu_member *member = &spelling->members[j];

		length += snprintf(text + length, sizeof(text) - length, "%s=%s|%s|%u ",
				   member->name, member->pmu, member->body, member->modes);
	}
	ck_assert_str_eq(text, good[i][1]);
}

static const char *const bad[][2] = {
	{ "", "1 to 511 bytes" },
	{ "a,b", "a list" },
	{ "{a,b", "never closed" },
	{ "{a,{b}}", "do not nest" },
	{ "{a},{b}", "a list" },
	{ "{}", "empty" },
	{ "{a,}", "empty" },
	{ ":u", "empty" },
	{ "sched:", "incomplete" },
	{ "{a}u", ":u and :k" },
	{ "cycles:pp", ":u and :k" },
	{ "msr/tsc/x", ":u and :k" },
	{ "msr/tsc", "never closed" },
	{ "../tsc/", "no PMU's name" },
	{ "cpu//", "malformed term" },
	{ "cpu/a,,b/", "malformed term" },
	{ "sched:*", "kernel:tracepoint" },
	{ "a b", "a character" },
	{ "{cs,context-switches}", "twice" },
	{ "{a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u,v,w,x,y,z,A,B,C,D,E,F,G}", "more than 32" },
};

LOOP_TEST(a_bad_spelling_is_refused_with_its_cause, ARRAY_LENGTH(bad))
{
	struct pmu_spelling *spelling;

	ck_assert_int_eq(pmu_spelling_parse(bad[i][0], strlen(bad[i][0]), &spelling, &fault),
			 -EINVAL);
	assert_has(fault.message, bad[i][1]);
}

TEST(the_longest_spelling_fits_and_one_more_byte_does_not)
{
	char text[LIMIT_PATTERN_LENGTH + 1];
	AUTO_FREE struct pmu_spelling *spelling = NULL;

	memset(text, 'x', sizeof(text));
	ck_assert_int_eq(pmu_spelling_parse(text, sizeof(text), &spelling, &fault), -EINVAL);
	ck_assert_int_eq(pmu_spelling_parse(text, sizeof(text) - 1, &spelling, &fault), 0);
	ck_assert_uint_eq(strlen(spelling->members[0].body), LIMIT_PATTERN_LENGTH);
}

TEST(a_list_splits_outside_braces_and_slashes)
{
	static const char list[] = "{a,p/b,c/}:u,p/d=1,e/k,f";

	ck_assert_uint_eq(pmu_spelling_span(list, strlen(list)), 12);
	ck_assert_uint_eq(pmu_spelling_span(list + 13, strlen(list + 13)), 9);
	ck_assert_uint_eq(pmu_spelling_span(list + 23, 1), 1);
}

TEST(random_bytes_are_refused_or_give_members_that_parse_as_themselves)
{
	static const char alphabet[] = "{},,//::uk=ar1\0\xff";
	unsigned int seed = 1;
	size_t accepted = 0;

	for (int round = 0; round < 50000; round++) {
		size_t size = 1 + rand_r(&seed) % 9;
		AUTO_FREE char *bytes = malloc(size);
		AUTO_FREE struct pmu_spelling *spelling = NULL;

		for (size_t j = 0; j < size; j++)
			bytes[j] = alphabet[rand_r(&seed) % (sizeof(alphabet) - 1)];
		if (pmu_spelling_parse(bytes, size, &spelling, &fault))
			continue;
		for (size_t j = 0; j < spelling->count; j++, accepted++) {
			AUTO_FREE struct pmu_spelling *again = parse(spelling->members[j].name);

			ck_assert(pmu_member_equals(again->members, &spelling->members[j]));
		}
	}
	ck_assert_uint_gt(accepted, 1000);
}

TEST(a_list_of_cpus_may_have_holes_and_nothing_else)
{
	static const char *const malformed[] = { "1,", "-1", "3-1", "0-8192", "1 2", "x" };
	struct ranges cpus;

	ck_assert(ranges_parse("0-2,5,8191", LIMIT_CPUS, &cpus));
	ck_assert(cpus.words[0] == 0x27 && ranges_end(&cpus) == 8192);
	for (size_t j = 0; j < ARRAY_LENGTH(malformed); j++)
		ck_assert(!ranges_parse(malformed[j], LIMIT_CPUS, &cpus));
}
