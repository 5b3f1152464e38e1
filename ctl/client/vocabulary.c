#include "ctl/client/vocabulary.h"

#include <tally/ctl.h>

const struct word channel_type_words[] = {
	{ "user", .value = TALLY_MAP_CHANNEL_TYPE_USER },
	{ "kernel", .value = TALLY_MAP_CHANNEL_TYPE_KERNEL },
	{ 0 },
};

const struct word value_type_words[] = {
	{ "signed-int-32", .value = TALLY_MAP_VALUE_TYPE_SIGNED_INT_32 },
	{ "signed-int-64", .value = TALLY_MAP_VALUE_TYPE_SIGNED_INT_64 },
	{ "signed-int-max", .value = TALLY_MAP_VALUE_TYPE_SIGNED_INT_MAX },
	{ 0 },
};

const struct word ownership_words[] = {
	{ "user", .value = TALLY_MAP_CHANNEL_BUFFER_OWNERSHIP_PER_UID },
	{ "process", .value = TALLY_MAP_CHANNEL_BUFFER_OWNERSHIP_PER_PID },
	{ 0 },
};

const struct word dead_group_policy_words[] = {
	{ "sum-into-shared", .value = TALLY_MAP_CHANNEL_DEAD_GROUP_POLICY_SUM_INTO_SHARED },
	{ "drop", .value = TALLY_MAP_CHANNEL_DEAD_GROUP_POLICY_DROP },
	{ 0 },
};

const struct word update_policy_words[] = {
	{ "per-event", .value = TALLY_MAP_CHANNEL_UPDATE_POLICY_PER_EVENT },
	{ "per-rule-match", .value = TALLY_MAP_CHANNEL_UPDATE_POLICY_PER_RULE_MATCH },
	{ 0 },
};

const struct word group_type_words[] = {
	{ "kernel-global", .value = TALLY_MAP_GROUP_TYPE_KERNEL_GLOBAL },
	{ "user-per-user", .value = TALLY_MAP_GROUP_TYPE_USER_PER_USER },
	{ "user-per-process", .value = TALLY_MAP_GROUP_TYPE_USER_PER_PROCESS },
	{ "shared", .value = TALLY_MAP_GROUP_TYPE_SHARED },
	{ "total", .value = TALLY_MAP_GROUP_TYPE_TOTAL },
	{ 0 },
};

const struct word key_kind_words[] = {
	{ "counter", .value = TALLY_MAP_KEY_KIND_COUNTER },
	{ "histogram-bucket", .value = TALLY_MAP_KEY_KIND_HISTOGRAM_BUCKET },
	{ "histogram-sum", .value = TALLY_MAP_KEY_KIND_HISTOGRAM_SUM },
	{ "histogram-count", .value = TALLY_MAP_KEY_KIND_HISTOGRAM_COUNT },
	{ 0 },
};

const struct word key_quality_words[] = {
	{ "exact", .value = TALLY_MAP_KEY_QUALITY_EXACT },
	{ "partial", .value = TALLY_MAP_KEY_QUALITY_PARTIAL },
	{ "not-counted", .value = TALLY_MAP_KEY_QUALITY_NOT_COUNTED },
	{ 0 },
};
