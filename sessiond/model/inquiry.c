#include "sessiond/model/inquiry.h"

#include <errno.h>
#include <string.h>

void inquiry_add_finding(struct inquiry *inquiry, enum finding_type type, char *message)
{
	struct explanation *explanation = inquiry->explanation;

	if (!message) {
		inquiry->err = -ENOMEM;
		return;
	}
	for (size_t i = 0; i < explanation->finding_count; i++)
		if (strcmp(explanation->findings[i].message, message) == 0)
			return;
	explanation->findings[explanation->finding_count++] = (struct finding){ type, message };
}

const char *inquiry_suggest(struct inquiry *inquiry, const struct nearest *nearest)
{
	const char *text =
		nearest->best ? arena_printf(inquiry->arena, "; the nearest is '%s'", nearest->best)
			      : "";

	return text ? text : "";
}

void inquiry_note_field(struct inquiry *inquiry, const struct site *site, const char *name,
			const char *needed_type)
{
	for (size_t i = 0; i < inquiry->bad_field_count; i++) {
		struct bad_field *known = &inquiry->bad_fields[i];

		if (strcmp(known->name, name) == 0 && !known->needed_type == !needed_type) {
			known->is_in_others |= strcmp(known->first->name, site->name) != 0;
			return;
		}
	}
	if (inquiry->bad_field_count < EXPLANATION_MAX_FINDINGS)
		inquiry->bad_fields[inquiry->bad_field_count++] = (struct bad_field){
			.name = name, .needed_type = needed_type, .first = site
		};
}

/* 0 unless @name is an error's, such as ENOENT. */
static int error_number(const char *name)
{
	for (int number = 1; number <= EHWPOISON; number++)
		if (strcmp(strerrorname_np(number) ?: "", name) == 0)
			return number;
	return 0;
}

static const char *suggest_field(struct inquiry *inquiry, const struct bad_field *field)
{
	struct nearest nearest = { .wanted = field->name };
	int number = error_number(field->name);

	if (number)
		return arena_printf(inquiry->arena, "; write that error as its number, %d", number)
			       ?: "";
	for (size_t i = 0; i < field->first->field_count; i++)
		nearest_offer(&nearest, field->first->fields[i].name);
	return inquiry_suggest(inquiry, &nearest);
}

static void report_field(struct inquiry *inquiry, const struct bad_field *field)
{
	const char *others = field->is_in_others ? " and others" : "";

	if (field->needed_type)
		inquiry_report(inquiry, FINDING_WRONG_FIELD_TYPE,
			       "field '%s' of event '%s'%s has the wrong type: it is used as %s",
			       field->name, field->first->name, others, field->needed_type);
	else
		inquiry_report(inquiry, FINDING_UNKNOWN_FIELD,
			       "unknown field '%s' in event '%s'%s%s%s", field->name,
			       field->first->name,
			       field->first->field_count ? "" : " (which has no fields)", others,
			       suggest_field(inquiry, field));
}

void inquiry_report_fields(struct inquiry *inquiry)
{
	for (size_t i = 0; i < inquiry->bad_field_count; i++)
		report_field(inquiry, &inquiry->bad_fields[i]);
}
