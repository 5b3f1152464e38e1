#include "ctl/cli/unicode.h"

#include <stdio.h>
#include <string.h>

#include "base/scoped.h"
#include "ctl/cli/memory.h"

size_t utf8_decode(const char *text, uint32_t *character)
{
	static const uint32_t lowest_of_length[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	uint32_t code = *character = bytes[0];

	if (code < 0x80)
		return 1;
	if (code < 0xc0 || code >= 0xf8)
		return 0;

	size_t length = 2 + (code >= 0xe0) + (code >= 0xf0);

	code &= 0x7fu >> length;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < lowest_of_length[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
		return 0;
	*character = code;
	return length;
}

bool unicode_is_control(uint32_t character)
{
	static const uint32_t ranges[][2] = {
		{ 0x00, 0x1f },     { 0x7f, 0x9f },     { 0xad, 0xad },
		{ 0x61c, 0x61c },   { 0x200b, 0x200f }, { 0x2028, 0x202e },
		{ 0x2060, 0x206f }, { 0xfeff, 0xfeff }, { 0xe0000, 0xe007f },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(ranges) && character >= ranges[i][0]; i++) {
		if (character <= ranges[i][1])
			return true;
	}
	return false;
}

char *utf8_encode_bytes(const char *text,
			bool (*must_escape)(uint32_t previous, uint32_t character))
{
	char *encoded = allocate(strlen(text) + 1, strlen("\\xff"));
	char *end = encoded;

	for (uint32_t previous = 0; *text;) {
		uint32_t character;
		size_t length = utf8_decode(text, &character);
		bool is_plain = length && strncmp(text, "\\x", 2) != 0 &&
				!(must_escape && must_escape(previous, character));

		/* The other bytes of an escaped character are strays, so they follow suit. */
		if (is_plain)
			end = mempcpy(end, text, length);
		else
			end += sprintf(end, "\\x%02x", (unsigned char)*text);
		text += is_plain ? length : 1;
		previous = character == ' ' ? previous : character;
	}
	return encoded;
}
