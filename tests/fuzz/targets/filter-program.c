/* The input is a compiled filter, from a client that may have used no compiler. */
#include "rules/filter/program.h"

#include "tests/fuzz/support/filter-check.h"

void fuzz_one(struct bytes input)
{
	const char *reason = NULL;

	if (!filter_verify(input.data, input.size, &reason)) {
		REQUIRE(reason && *reason);
		return;
	}
	filter_check_bound(input);
	filter_check_bpf(input);
}
