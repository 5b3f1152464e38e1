#include "ctl/serve/accept.h"

#include <string.h>

#include "base/scoped.h"
#include "ctl/cli/memory.h"

#define NO_MATCH (-1)

/* Takes the next piece off *@rest, without the blanks around it. A quoted delimiter is none. */
static char *next_piece(char **rest, char delimiter)
{
	char *piece = *rest;
	bool is_quoted = false;

	if (!piece)
		return NULL;

	char *end = piece += strspn(piece, " \t");

	for (; *end && (is_quoted || *end != delimiter); end++) {
		is_quoted ^= *end == '"';
		end += is_quoted && *end == '\\' && end[1];
	}
	*rest = *end ? end + 1 : NULL;
	while (end > piece && (end[-1] == ' ' || end[-1] == '\t'))
		end--;
	*end = '\0';
	return piece;
}

static const char *unquote(char *value)
{
	if (!value || *value != '"')
		return value ?: "";
	*strchrnul(value + 1, '"') = '\0';
	return value + 1;
}

/* The higher, the more specific. */
static int match_name(const char *pattern, const char *name)
{
	const char *star = strchr(pattern, '*');

	if (!star)
		return strcasecmp(pattern, name) ? NO_MATCH : 2;
	return strncasecmp(pattern, name, (size_t)(star - pattern)) ? NO_MATCH : star > pattern;
}

/* A parameter that the offer does not have, such as Prometheus's `escaping`, is no obstacle. */
static int match_parameter(const char *offer, const char *name, const char *value)
{
	AUTO_FREE char *copy = must(strdup(offer));
	char *rest = copy;

	for (char *parameter; (parameter = next_piece(&rest, ';'));)
		if (strcasecmp(next_piece(&parameter, '='), name) == 0)
			return strcasecmp(unquote(parameter), value) ? NO_MATCH : 1;
	return 0;
}

static int match_choice(char *choice, const char *offer, double *weight)
{
	AUTO_FREE char *offered_name = must(strndup(offer, strcspn(offer, ";")));
	int precedence = match_name(next_piece(&choice, ';'), offered_name);

	*weight = 1;
	for (char *parameter; precedence != NO_MATCH && (parameter = next_piece(&choice, ';'));) {
		const char *name = next_piece(&parameter, '=');
		const char *value = unquote(parameter);
		int match = match_parameter(offer, name, value);

		if (strcasecmp(name, "q") == 0)
			*weight = strtod(value, NULL);
		precedence = match == NO_MATCH ? NO_MATCH : precedence + match;
	}
	return *weight >= 0 && *weight <= 1 ? precedence : NO_MATCH;
}

double accept_weight(const char *header, const char *offer, double otherwise)
{
	AUTO_FREE char *copy = header ? must(strdup(header)) : NULL;
	char *rest = copy;
	double result = otherwise;
	int best = NO_MATCH;

	for (char *choice; (choice = next_piece(&rest, ','));) {
		double weight;
		int precedence = match_choice(choice, offer, &weight);

		if (precedence > best) {
			best = precedence;
			result = weight;
		}
	}
	return result;
}
