#include "ctl/show/drops.h"

#include <inttypes.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/cli/values.h"

const char *drop_reason_text(enum tally_map_drop_reason reason)
{
	static const struct word reasons[] = {
		{ "map full", .value = TALLY_MAP_DROP_REASON_MAP_FULL },
		{ "key too long", .value = TALLY_MAP_DROP_REASON_KEY_TOO_LONG },
		{ "missing field", .value = TALLY_MAP_DROP_REASON_MISSING_FIELD },
		{ "wrong field type", .value = TALLY_MAP_DROP_REASON_WRONG_FIELD_TYPE },
		{ "failed attach", .value = TALLY_MAP_DROP_REASON_FAILED_ATTACH },
		{ "outdated rules", .value = TALLY_MAP_DROP_REASON_OUTDATED_RULES },
		{ "32-bit process", .value = TALLY_MAP_DROP_REASON_NARROW_PROCESS },
		{ "corrupt segment", .value = TALLY_MAP_DROP_REASON_CORRUPT_SEGMENT },
		{ "daemon gap", .value = TALLY_MAP_DROP_REASON_DAEMON_GAP },
		{ "kernel miss", .value = TALLY_MAP_DROP_REASON_KERNEL_MISS },
		{ "unreadable field", .value = TALLY_MAP_DROP_REASON_UNREADABLE_FIELD },
		{ "unknown entry", .value = TALLY_MAP_DROP_REASON_UNKNOWN_ENTRY },
		{ "quota", .value = TALLY_MAP_DROP_REASON_QUOTA },
		{ 0 },
	};

	return word_text(reasons, reason);
}

char *drop_text(const struct channel *channel, const struct drop *drop)
{
	const char *unit =
		drop->reason == TALLY_MAP_DROP_REASON_CORRUPT_SEGMENT ? "group" : "event";
	AUTO_FREE char *hint = NULL;

	if (drop->reason == TALLY_MAP_DROP_REASON_DAEMON_GAP)
		return text_format("Dropped an unknown number of events: %" PRIu64
				   " gap%s from a stop or crash of the daemons",
				   drop->count, plural(drop->count, "s"));
	if (drop->reason == TALLY_MAP_DROP_REASON_MAP_FULL)
		hint = text_format(" (--max-key-count=%" PRIu64 ")", channel->max_key_count);
	if (drop->reason == TALLY_MAP_DROP_REASON_QUOTA)
		hint = text_format(" ('tallyctl status --limits' shows which)");
	if (drop->reason == TALLY_MAP_DROP_REASON_OUTDATED_RULES)
		hint = text_format(" (a failed attach left earlier rules counting)");
	return text_format("Dropped %" PRIu64 " %s%s: %s%s", drop->count, unit,
			   plural(drop->count, "s"), drop_reason_text(drop->reason),
			   hint ? hint : "");
}
