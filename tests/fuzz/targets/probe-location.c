/* The input says where a probe goes. One that parses has to read back from its full spelling. */
#include "rules/probe-location.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "tests/fuzz/support/fuzz.h"

static char *spell(const struct probe_location *location)
{
	char *text = NULL;
	int length;

	if (location->type == PROBE_KERNEL_ADDRESS)
		length = asprintf(&text, "0x%" PRIx64, location->offset);
	else if (location->type == PROBE_KERNEL_SYMBOL)
		length = asprintf(&text, "%s+%" PRIu64, location->symbol, location->offset);
	else if (location->type == PROBE_FUNCTION)
		length = asprintf(&text, "elf:%s:%s", location->path, location->symbol);
	else
		length = asprintf(&text, "sdt:%s:%s:%s", location->path, location->provider,
				  location->symbol);
	REQUIRE(length > 0);
	return text;
}

static void check(enum rule_type type, const char *text)
{
	struct probe_location location;
	struct probe_location again;

	if (probe_location_parse(type, text, &location))
		return;

	AUTO_FREE char *spelling = spell(&location);

	REQUIRE(!probe_location_parse(type, spelling, &again));

	AUTO_FREE char *respelling = spell(&again);

	REQUIRE(strcmp(spelling, respelling) == 0);
}

void fuzz_one(struct bytes input)
{
	AUTO_FREE char *text = bytes_text(input);

	check(RULE_KERNEL_KPROBE, text);
	check(RULE_KERNEL_UPROBE, text);
}
