/* The program format, and the daemon's defence against bytes that no compiler wrote. */
#include <string.h>

#include "proto/fixed-limits.h"
#include "tests/unit/filter-fixture.h"

#define BYTES(...) (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ })
#define PROGRAM(...) BYTES(FILTER_FORMAT_VERSION, __VA_ARGS__)
#define PUSH FILTER_CONTEXT, CONTEXT_VPID

static void expect_fault(const uint8_t *program, size_t size, const char *words)
{
	const char *reason;

	ck_assert_msg(!filter_verify(program, size, &reason), "no fault with '%s'", words);
	ck_assert_msg(strstr(reason, words), "'%s' lacks '%s'", reason, words);
}

START_TEST(the_bytes_of_version_1_never_change)
{
	static const char expected[] = "\x01"
				       "\x03i\0\x01\x02\x01\0\0\0\0\0\0\x0c"
				       "\x02\0\0\0\0\0\0\xf8\x3f\x0f"
				       "\x04\0\x05x*\0\x08\x15";
	AUTO(prepared) prepared = prepare("i & 0x102 < 1.5 && \"x*\" != $ctx.procname", 64);

	ck_assert_uint_eq(prepared->size, sizeof(expected) - 1);
	ck_assert_mem_eq(prepared->program, expected, prepared->size);
}
END_TEST

START_TEST(a_malformed_program_is_refused_with_its_fault)
{
	expect_fault(NULL, 0, "empty");
	expect_fault(BYTES(FILTER_FORMAT_VERSION + 1, PUSH), "version");
	expect_fault(BYTES(FILTER_FORMAT_VERSION), "exactly one");
	expect_fault(PROGRAM(PUSH, PUSH), "exactly one");
	expect_fault(PROGRAM(PUSH, 0), "unknown instruction");
	expect_fault(PROGRAM(PUSH, PUSH, FILTER_OR + 1), "unknown instruction");
	expect_fault(PROGRAM(FILTER_NOT), "lacks an operand");
	expect_fault(PROGRAM(PUSH, FILTER_AND, PUSH), "lacks an operand");
	expect_fault(PROGRAM(FILTER_INTEGER, 1, 2, 3, 4, 5, 6, 7), "ends inside");
	expect_fault(PROGRAM(FILTER_CONTEXT), "ends inside");
	expect_fault(PROGRAM(FILTER_FIELD, 'i'), "ends inside");
	expect_fault(PROGRAM(PUSH, FILTER_MATCH), "ends inside");
	expect_fault(PROGRAM(FILTER_CONTEXT, CONTEXT_COUNT), "context");
	expect_fault(PROGRAM(FILTER_FIELD, 0), "field name");
	expect_fault(PROGRAM(FILTER_FIELD, 'i', 0x1b, 0), "field name");
}
END_TEST

START_TEST(a_program_past_a_limit_is_refused)
{
	AUTO_FREE char *pushes = surround("\x04\x01", "", "\x0e", FILTER_LIMIT_STACK + 1);
	AUTO_FREE char *deep = surround("\x01", pushes, "", 1);
	AUTO_FREE char *huge = surround("", "\x01\x04\x01", "\x08", FILTER_LIMIT_PROGRAM - 2);
	AUTO_FREE char *name = surround("", "\x01\x03", "n", LIMIT_NAME_LENGTH + 1);
	AUTO_FREE char *pattern = surround("", "\x01\x04\x01\x05", "*", LIMIT_PATTERN_LENGTH + 1);

	expect_fault((uint8_t *)deep, strlen(deep) - 1, "too many values");
	expect_fault((uint8_t *)huge, strlen(huge), "it is too long");
	expect_fault((uint8_t *)name, strlen(name) + 1, "too long");
	expect_fault((uint8_t *)pattern, strlen(pattern) + 1, "too long");
}
END_TEST

START_TEST(the_deepest_tree_binds_without_recursion)
{
	AUTO_FREE char *negations = surround("", "\x01\x04\x01", "\x07", FILTER_LIMIT_PROGRAM - 3);
	AUTO(prepared) prepared = prepare_program((uint8_t *)negations, FILTER_LIMIT_PROGRAM);

	ck_assert(passes(prepared, &sample_event));
}
END_TEST

static size_t mutate(uint64_t *seed, uint8_t *bytes, size_t size)
{
	size_t place = random_below(seed, size);

	switch (random_below(seed, 6)) {
	case 0:
		return place + 1;
	case 1:
		bytes[place] ^= 1 << random_below(seed, 8);
		return size;
	case 2:
		memmove(bytes + place + 1, bytes + place, size - place);
		bytes[place] = random_below(seed, FILTER_OR + 2);
		return size + 1;
	case 3:
		if (bytes[place] >= 'a')
			bytes[place] = RANDOM_ITEM(seed, site_fields).name[0];
		return size;
	default:
		bytes[place] = random_below(seed, FILTER_OR + 2);
		return size;
	}
}

START_TEST(whatever_is_verified_binds_and_evaluates)
{
	static const char *const originals[] = {
		"i & 3 == 1 && j < 0 && s == \"ev*\"",
		"s == t || -d < i << j || !(s != \"*a\\\\\")",
		"$ctx.procname == s || ~u ^ $ctx.vtid >= 1.5 && e",
		"i|j&u<<i==(d&&(s!=t||+e))",
	};
	unsigned int outcomes[3] = { 0 }; /* false, true, refused */
	uint64_t seed = 2;

	for (size_t i = 0; i < ARRAY_LENGTH(originals); i++) {
		AUTO(prepared) original = prepare(originals[i], 64);

		for (int round = 0; round < 10000; round++) {
			size_t size = original->size;
			const char *reason;
			uint8_t bytes[128];

			memcpy(bytes, original->program, size);
			for (uint32_t left = 1 + random_below(&seed, 3); left; left--)
				size = mutate(&seed, bytes, size);

			/* At the buffer's end, so that ASan sees a read past the program. */
			const uint8_t *program = memmove(bytes + sizeof(bytes) - size, bytes, size);
			AUTO(prepared)
			mutant = filter_verify(program, size, &reason)
					 ? prepare_program(program, size)
					 : NULL;

			outcomes[mutant ? passes(mutant, &sample_event) : 2]++;
		}
	}
	for (size_t i = 0; i < ARRAY_LENGTH(outcomes); i++)
		ck_assert_uint_gt(outcomes[i], 1000);
}
END_TEST

void add_verifier_tests(TCase *tests)
{
	tcase_add_test(tests, the_bytes_of_version_1_never_change);
	tcase_add_test(tests, a_malformed_program_is_refused_with_its_fault);
	tcase_add_test(tests, a_program_past_a_limit_is_refused);
	tcase_add_test(tests, the_deepest_tree_binds_without_recursion);
	tcase_add_test(tests, whatever_is_verified_binds_and_evaluates);
}
