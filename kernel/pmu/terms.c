#include "kernel/pmu/terms.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "kernel/pmu/generic.h"
#include "kernel/pmu/spelling.h"

struct encoder {
	const struct pmu_device *device;
	const char *event;
	struct fault *fault;
	uint64_t config[PMU_CONFIG_WORDS];
	uint64_t owed[PMU_CONFIG_WORDS]; /* bits that an event leaves to the user, with "TERM=?" */
	char last_owed[64];
};

/* The bits that a term fills, lowest first. */
struct format {
	int word;
	uint64_t mask;
};

static int word_named(const char *name)
{
	static const char *const names[PMU_CONFIG_WORDS] = { "config", "config1", "config2" };

	for (int word = 0; word < PMU_CONFIG_WORDS; word++)
		if (strcmp(name, names[word]) == 0)
			return word;
	return -1;
}

/* A format reads as in "config:0-7,32-35". */
static int find_format(const struct encoder *encoder, const char *name, struct format *format)
{
	char text[SYSFS_TEXT_SIZE];
	char *list = text;
	struct ranges bits;

	*format = (struct format){ word_named(name), UINT64_MAX };
	if (format->word >= 0)
		return 0;
	if (!sysfs_read_entry(encoder->device, "format", name, text))
		return fault_set(encoder->fault, -ENXIO,
				 "%s: the PMU %s has no event or term '%s' (" PMU_SEE_LIST ")",
				 encoder->event, encoder->device->name, name);
	format->word = word_named(strsep(&list, ":"));
	if (format->word < 0 || !list || !ranges_parse(list, 64, &bits))
		return fault_set(encoder->fault, -EINVAL,
				 "%s: the term '%s' lies outside config, config1 and config2 "
				 "(leave it out)",
				 encoder->event, name);
	format->mask = bits.words[0];
	return 0;
}

/* Decimal, even after a 0, or hexadecimal. */
static bool parse_value(const char *text, uint64_t *value)
{
	bool is_hex = starts_with(text, "0x") || starts_with(text, "0X");
	const char *digits = is_hex ? text + 2 : text;

	if (!*digits || digits[strspn(digits, is_hex ? "0123456789abcdefABCDEF" : "0123456789")])
		return false;
	errno = 0;
	*value = strtoull(digits, NULL, is_hex ? 16 : 10);
	return !errno;
}

/* False if @value has more bits than the format. */
static bool deposit(struct encoder *encoder, struct format format, uint64_t value)
{
	encoder->config[format.word] &= ~format.mask;
	encoder->owed[format.word] &= ~format.mask;
	for (uint64_t rest = format.mask; rest; rest &= rest - 1, value >>= 1)
		if (value & 1)
			encoder->config[format.word] |= rest & -rest;
	return !value;
}

static int apply_term(struct encoder *encoder, char *term)
{
	const char *name = strsep(&term, "=");
	struct format format;
	uint64_t value = 1;
	int err = find_format(encoder, name, &format);

	if (err)
		return err;
	if (term && strcmp(term, "?") == 0) {
		encoder->owed[format.word] |= format.mask;
		snprintf(encoder->last_owed, sizeof(encoder->last_owed), "%.63s", name);
		return 0;
	}
	if ((term && !parse_value(term, &value)) || !deposit(encoder, format, value))
		return fault_set(
			encoder->fault, -EINVAL,
			"%s: the term '%s' takes a number of %d bits (write it in decimal, "
			"or after 0x)",
			encoder->event, name, __builtin_popcountll(format.mask));
	return 0;
}

static int apply_each(struct encoder *encoder, char *terms,
		      int (*apply)(struct encoder *encoder, char *term))
{
	int err = 0;

	for (char *term; !err && (term = strsep(&terms, ","));)
		err = apply(encoder, term + strspn(term, " "));
	return err;
}

static int apply_users_term(struct encoder *encoder, char *term)
{
	char text[SYSFS_TEXT_SIZE];

	if (sysfs_read_entry(encoder->device, "events", term, text))
		return apply_each(encoder, text, apply_term);
	return raw_event_parse(term, &encoder->config[0]) ? 0 : apply_term(encoder, term);
}

int terms_encode(const struct pmu_device *device, const char *terms, const char *event,
		 uint64_t config[PMU_CONFIG_WORDS], struct fault *fault)
{
	struct encoder encoder = { .device = device, .event = event, .fault = fault };
	char text[LIMIT_PATTERN_LENGTH + 1];

	snprintf(text, sizeof(text), "%s", terms);

	int err = apply_each(&encoder, text, apply_users_term);

	for (int word = 0; !err && word < PMU_CONFIG_WORDS; word++) {
		config[word] = encoder.config[word];
		if (encoder.owed[word])
			err = fault_set(fault, -EINVAL,
					"%s: the event has parameters (add terms such as %s=VALUE "
					"after its name)",
					event, encoder.last_owed);
	}
	return err;
}
