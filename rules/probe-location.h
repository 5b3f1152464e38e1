/*
 * A probe's location says at which instruction of the kernel or of a program it counts. A kprobe's
 * is SYMBOL, SYMBOL+OFFSET or 0xADDRESS. A uprobe's is [elf:]PATH:SYMBOL or sdt:PATH:PROVIDER:NAME,
 * split from the right, so that only the path can have colons.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "proto/fixed-limits.h"
#include "rules/rule-type.h"

#define LIMIT_PATH_LENGTH 4095
#define LIMIT_SYMBOL_LENGTH 2047
#define LIMIT_LOCATION_LENGTH 8191

enum probe_location_type {
	PROBE_KERNEL_SYMBOL,
	PROBE_KERNEL_ADDRESS,
	PROBE_FUNCTION,
	PROBE_USDT,
};

struct probe_location {
	enum probe_location_type type;
	char path[LIMIT_PATH_LENGTH + 1];
	char provider[LIMIT_NAME_LENGTH + 1];
	char symbol[LIMIT_SYMBOL_LENGTH + 1]; /* or the name of a USDT probe */
	uint64_t offset;                      /* from the kernel symbol, or else the address */
};

/* For a probe's @type of rule. NULL, or a static phrase that says what is wrong with @text. */
const char *probe_location_parse(enum rule_type type, const char *text, struct probe_location *out);
