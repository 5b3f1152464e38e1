#include "ctl/client/labels.h"

#include <string.h>

#include "ctl/cli/memory.h"

/* Unescapes in place. Gives what follows the closing quote, or NULL if there is none. */
static char *cut_value(char *text)
{
	char *end = text;

	for (; *text && *text != '"'; text++) {
		bool is_escaped = *text == '\\' && text[1];

		text += is_escaped;
		*end++ = is_escaped && *text == 'n' ? '\n' : *text;
	}
	if (!*text)
		return NULL;
	*end = '\0';
	return text + 1;
}

static char *cut_label(char *text, struct label *label)
{
	char *equals = text + strspn(text, "abcdefghijklmnopqrstuvwxyz"
					   "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");

	if (equals == text || strncmp(equals, "=\"", 2) != 0)
		return NULL;
	*equals = '\0';
	*label = (struct label){ .name = text, .value = equals + 2 };
	return cut_value(equals + 2);
}

struct labels *labels_of_key(const struct key *key)
{
	struct labels *labels = allocate(1, sizeof(*labels));
	char *rest = labels->text = must(strdup(key->series + strlen(key->name)));

	labels->list = allocate(strlen(rest) / strlen(",a=\"\"") + 1, sizeof(*labels->list));
	while (rest && *rest == (labels->count ? ',' : '{'))
		rest = cut_label(rest + 1, &labels->list[labels->count++]);
	/* Applications spell these keys, and a broken one can spell anything. */
	if (!rest || strcmp(rest, "}") != 0)
		labels->count = 0;
	return labels;
}

void labels_free(struct labels *labels)
{
	free(labels->list);
	free(labels->text);
	free(labels);
}
