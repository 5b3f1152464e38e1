#include <stdlib.h>
#include <string.h>

#include "rules/pattern.h"
#include "sessiond/model/site-index.h"
#include "tests/unit/model/fixture.h"

#define SITE_COUNT 400

static void scramble(char text[8], const char *alphabet, unsigned int *seed)
{
	size_t length = 1 + rand_r(seed) % 6;

	for (size_t i = 0; i < length; i++)
		text[i] = alphabet[rand_r(seed) % strlen(alphabet)];
	text[length] = '\0';
}

START_TEST(the_index_finds_every_match_in_order_and_spares_most_other_sites)
{
	static char names[SITE_COUNT][8];
	static struct site sites[SITE_COUNT];
	AUTO_ARENA arena = { 0 };
	struct site_index index;
	unsigned int seed = 1;
	size_t offered = 0;

	for (size_t i = 0; i < SITE_COUNT; i++) {
		scramble(names[i], "aabbc*\\\xe9", &seed);
		sites[i].name = names[i];
	}
	ck_assert_int_eq(site_index_init(&index, &arena, sites, SITE_COUNT), 0);
	for (int round = 0; round < 2000; round++) {
		AUTO_POSITIONS found = { 0 };
		char pattern[8];
		size_t next = 0;

		scramble(pattern, "aabbc**\\\xe9", &seed);
		ck_assert_int_eq(site_index_find(&index, pattern, &found), 0);
		for (size_t i = 0; i < SITE_COUNT; i++) {
			if (next < found.count && found.items[next] == i)
				next++;
			else if (pattern_matches(pattern, names[i]))
				ck_abort_msg("'%s' matches '%s'", pattern, names[i]);
		}
		ck_assert_uint_eq(next, found.count);
		offered += found.count;
	}
	ck_assert_uint_lt(offered, 2000 * SITE_COUNT / 2);
}

TCase *sites_case(void)
{
	TCase *cases = fixture_case("sites");

	tcase_add_test(cases, the_index_finds_every_match_in_order_and_spares_most_other_sites);
	return cases;
}
