#include "rules/key-template.h"

#include <string.h>

#include "base/text.h"

#define EVENT_NAME "{event_name}"
#define PROVIDER_NAME "{provider_name}"

enum piece {
	PIECE_BYTE,
	PIECE_EVENT_NAME,
	PIECE_PROVIDER_NAME,
	PIECE_BAD,
};

/* The byte of a PIECE_BYTE is the one that @cursor was at. */
static enum piece next_piece(const char **cursor)
{
	if (**cursor != '{' && **cursor != '}') {
		(*cursor)++;
		return PIECE_BYTE;
	}
	if (skip_prefix(cursor, "{{") || skip_prefix(cursor, "}}"))
		return PIECE_BYTE;
	if (skip_prefix(cursor, EVENT_NAME))
		return PIECE_EVENT_NAME;
	return skip_prefix(cursor, PROVIDER_NAME) ? PIECE_PROVIDER_NAME : PIECE_BAD;
}

static const char *describe_bad_piece(const char *piece)
{
	if (*piece == '}')
		return "a '}' that closes nothing (write '}}' for a brace)";
	if (!strchr(piece, '}'))
		return "a '{' that is never closed (write '{{' for a brace)";
	return "an unknown placeholder (there are " EVENT_NAME " and " PROVIDER_NAME ")";
}

bool key_template_check(const char *text, bool has_event, struct key_template_error *error)
{
	size_t length = 0;

	*error = (struct key_template_error){ .reason = *text ? NULL : "an empty key" };
	for (const char *cursor = text; *cursor && !error->reason;) {
		const char *start = cursor;
		enum piece piece = next_piece(&cursor);

		error->offset = start - text;
		if (piece == PIECE_BAD)
			error->reason = describe_bad_piece(start);
		else if (piece != PIECE_BYTE && !has_event)
			error->reason = "a placeholder, which only an event can fill";
		else if (++length > LIMIT_KEY_LENGTH)
			error->reason = "more than the 511 bytes that a key can have";
	}
	return !error->reason;
}

_Static_assert(LIMIT_KEY_LENGTH == 511, "the message above names the limit");

bool key_template_expand_kernel(const char *text, const char *event_name, const char *provider,
				char key[LIMIT_KEY_LENGTH + 1])
{
	size_t length = 0;

	for (const char *cursor = text; *cursor;) {
		const char *bytes = cursor;
		enum piece piece = next_piece(&cursor);
		size_t count = 1;

		if (piece == PIECE_BAD)
			return false;
		if (piece != PIECE_BYTE) {
			bytes = piece == PIECE_PROVIDER_NAME ? provider : event_name;
			count = strcspn(bytes, piece == PIECE_PROVIDER_NAME ? ":" : "");
		}
		if (count > LIMIT_KEY_LENGTH - length)
			return false;
		memcpy(key + length, bytes, count);
		length += count;
	}
	key[length] = '\0';
	return true;
}

bool key_template_expand(const char *text, const char *event_name, char key[LIMIT_KEY_LENGTH + 1])
{
	return key_template_expand_kernel(text, event_name, event_name, key);
}
