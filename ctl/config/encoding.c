#include "ctl/config/encoding.h"

#include <iconv.h>
#include <stdint.h>
#include <string.h>

#include "base/scoped.h"
#include "ctl/cli/memory.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void *encoding_convert(const char *to, const char *from, const char *bytes, size_t size,
		       size_t *length)
{
	iconv_t converter = iconv_open(to, from);
	AUTO_FREE char *result = allocate(size + 1, sizeof(uint32_t));
	size_t room = size * sizeof(uint32_t);
	char *input = (char *)bytes;
	char *end = result;

	*length = 0;
	if ((intptr_t)converter == -1)
		return NULL;
	iconv(converter, &input, &size, &end, &room);
	iconv_close(converter);
	if (!size) {
		*length = end - result;
		return TAKE(result);
	}
	for (const char *each = result; each < end; each++)
		*length += *each == '\n';
	return NULL;
}

const char *encoding_detect(const char *bytes, size_t size)
{
	if (size < 2)
		return "UTF-8";
	if (size >= 4 && !bytes[2] && !bytes[3])
		return "UTF-32LE";
	if (!bytes[0] && !bytes[1])
		return "UTF-32BE";
	if (!bytes[1] || memcmp(bytes, "\xff\xfe", 2) == 0)
		return "UTF-16LE";
	return !bytes[0] || memcmp(bytes, "\xfe\xff", 2) == 0 ? "UTF-16BE" : "UTF-8";
}

char *base64_encode(const char *text)
{
	size_t length = strlen(text);
	char *encoded = allocate(length / 3 + 2, 4);
	char *end = encoded;

	for (size_t start = 0; start < length; start += 3) {
		uint32_t group = 0;

		for (size_t i = start; i < start + 3; i++)
			group = group << 8 | (i < length ? (unsigned char)text[i] : 0);
		for (size_t i = 0; i < 4; i++)
			*end++ = (char)(start + i <= length ? digits[group >> (18 - 6 * i) & 63]
							    : '=');
	}
	return encoded;
}

char *base64_decode(const char *text, size_t *length)
{
	AUTO_FREE char *bytes = allocate(strlen(text) + 1, 1);
	unsigned int pending = 0;
	unsigned int bits = 0;

	*length = 0;
	for (; text[strspn(text, "= \t\r\n")]; text++) {
		text += strspn(text, " \t\r\n");

		const char *digit = strchr(digits, *text);

		if (!digit)
			return NULL;
		bits = (bits << 6 | (digit - digits)) & 0xffff;
		pending += 6;
		if (pending >= 8) {
			pending -= 8;
			bytes[(*length)++] = (char)(bits >> pending);
		}
	}
	return pending == 6 ? NULL : TAKE(bytes);
}
