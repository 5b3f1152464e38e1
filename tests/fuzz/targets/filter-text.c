/* The input is a filter. What compiles has to verify, and to mean the same in parentheses. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "rules/filter/compile.h"
#include "rules/filter/program.h"
#include "tests/fuzz/support/filter-check.h"

static void check_error(const struct filter_error *error, const char *text)
{
	REQUIRE(error->offset <= strlen(text) && error->message[0]);
	for (const char *byte = error->message; *byte; byte++)
		REQUIRE(*byte >= ' ' && *byte <= '~');
}

static void check_in_parentheses(const char *text, unsigned int long_bits, struct bytes expected)
{
	AUTO_FREE uint8_t *program = NULL;
	AUTO_FREE char *enclosed = NULL;
	struct filter_error error;
	size_t size;

	REQUIRE(asprintf(&enclosed, "(%s)", text) > 0);
	if (filter_compile(enclosed, long_bits, &program, &size, &error))
		REQUIRE(strlen(text) >= FILTER_LIMIT_NESTING);
	else
		REQUIRE(size == expected.size && memcmp(program, expected.data, size) == 0);
}

void fuzz_one(struct bytes input)
{
	AUTO_FREE char *text = bytes_text(input);
	AUTO_FREE uint8_t *program = NULL;
	unsigned int long_bits = input.size % 2 ? 32 : 64;
	struct filter_error error;
	const char *reason;
	size_t size;
	int err = filter_compile(text, long_bits, &program, &size, &error);

	if (err) {
		REQUIRE(err == -EINVAL);
		check_error(&error, text);
		return;
	}
	REQUIRE(filter_verify(program, size, &reason));
	check_in_parentheses(text, long_bits, (struct bytes){ program, size });
	filter_check_bound((struct bytes){ program, size });
	filter_check_bpf((struct bytes){ program, size });
}
