/* The input is a template or pattern on one line, and an event's name on the next. */
#include "rules/key-template.h"

#include <fnmatch.h>
#include <locale.h>
#include <string.h>

#include "rules/pattern.h"
#include "tests/fuzz/support/fuzz.h"

/* Puts @escape, or if that is 0 the byte itself, before each of the @special bytes. */
static char *quote(const char *text, const char *special, char escape)
{
	char *quoted = calloc(2, strlen(text) + 1);

	REQUIRE(quoted);
	for (char *end = quoted; *text; *end++ = *text++)
		if (strchr(special, *text))
			*end++ = (char)(escape ? escape : *text);
	return quoted;
}

static void check_template(const char *text, const char *event_name)
{
	struct key_template_error error;
	char key[LIMIT_KEY_LENGTH + 1];
	bool is_fixed = key_template_check(text, false, &error);

	if (!key_template_check(text, true, &error)) {
		REQUIRE(!is_fixed && error.offset <= strlen(text));
		return;
	}
	REQUIRE(key_template_expand(text, event_name, key) || !is_fixed);
	if (!is_fixed)
		return;

	AUTO_FREE char *quoted = quote(key, "{}", 0);

	REQUIRE(strcmp(quoted, text) == 0);
}

static void check_that_any_key_has_a_template(const char *wanted)
{
	AUTO_FREE char *text = quote(wanted, "{}", 0);
	struct key_template_error error;
	char key[LIMIT_KEY_LENGTH + 1];
	bool fits = *wanted && strlen(wanted) <= LIMIT_KEY_LENGTH;

	REQUIRE(key_template_check(text, false, &error) == fits);
	REQUIRE(!fits || (key_template_expand(text, "a:b", key) && strcmp(key, wanted) == 0));
}

static void check_pattern(const char *pattern, const char *text)
{
	AUTO_FREE char *literal = quote(text, "*\\", '\\');
	AUTO_FREE char *glob = quote(pattern, "?[", '\\');
	bool matches = pattern_matches(pattern, text);

	REQUIRE(pattern_matches(literal, text));
	/* Patterns are of bytes, and libc has other rules for a backslash. */
	setlocale(LC_CTYPE, "C");
	REQUIRE(strchr(pattern, '\\') || matches == (fnmatch(glob, text, 0) == 0));
}

void fuzz_one(struct bytes input)
{
	AUTO_FREE char *text = bytes_take_line(&input);
	AUTO_FREE char *event_name = bytes_take_line(&input);

	check_template(text, event_name);
	check_that_any_key_has_a_template(text);
	check_pattern(text, event_name);
}
