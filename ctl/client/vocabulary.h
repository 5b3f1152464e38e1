/* These tables give the words for the library's enumerators, in options and in every output. */
#pragma once

#include "ctl/cli/syntax.h"

extern const struct word channel_type_words[];
extern const struct word value_type_words[];
extern const struct word ownership_words[];
extern const struct word dead_group_policy_words[];
extern const struct word update_policy_words[];
extern const struct word group_type_words[];
extern const struct word key_kind_words[];
extern const struct word key_quality_words[];

#define SESSION_OPTION                                                              \
	{                                                                           \
		"session", 's', "SESSION", .help = "Instead of the current session" \
	}

/* The rest of a syntax that takes its --session as an argument too. */
#define SESSION_OPERAND .operands = "[SESSION]", .max_operands = 1, .operand_option = "session"
