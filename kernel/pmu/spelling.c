#include "kernel/pmu/spelling.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/scoped.h"
#include "kernel/pmu/generic.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NAME_BYTES LETTERS "0123456789_-.=:"
#define MODES_ONLY "a modifier that Tally does not take (there are :u and :k)"

size_t pmu_spelling_span(const char *bytes, size_t size)
{
	bool in_slashes = false;
	bool in_braces = false;

	for (size_t i = 0; i < size; i++) {
		if (bytes[i] == ',' && !in_slashes && !in_braces)
			return i;
		in_slashes ^= bytes[i] == '/';
		if (bytes[i] == '{' || bytes[i] == '}')
			in_braces = bytes[i] == '{';
	}
	return size;
}

static bool consists_of(const char *text, const char *allowed)
{
	return *text && !text[strspn(text, allowed)];
}

/* 0 if @text is anything else. */
static unsigned int parse_modes(const char *text)
{
	if (!consists_of(text, "uk") || strlen(text) > 2 || text[0] == text[1])
		return 0;
	return (strchr(text, 'u') ? PMU_MODE_USER : 0) | (strchr(text, 'k') ? PMU_MODE_KERNEL : 0);
}

/* Each of the functions below gives what is wrong, or NULL. */

static const char *parse_plain(struct pmu_member *member, char *text)
{
	struct generic_event generic;
	uint64_t code;

	for (char *colon; (colon = strrchr(text, ':')) && parse_modes(colon + 1); *colon = '\0')
		member->modes |= parse_modes(colon + 1);
	if (strchr(text, '*'))
		return "a glob (name each event, or use a kernel:tracepoint rule)";
	if (!*text || strchr(":.", *text) || text[strlen(text) - 1] == ':')
		return "an empty or incomplete name (" PMU_SEE_LIST ")";
	if (!consists_of(text, NAME_BYTES))
		return "a character that is in no event's name (" PMU_SEE_LIST ")";
	memcpy(member->body, text, strlen(text) + 1);

	const char *first = strsep(&text, ":");

	if (generic_event_find(first, &generic))
		snprintf(member->body, sizeof(member->body), "%s", generic.name);
	else if (raw_event_parse(first, &code))
		snprintf(member->body, sizeof(member->body), "r%" PRIx64, code);
	else
		return NULL;
	return text ? MODES_ONLY : NULL;
}

static const char *parse_slashed(struct pmu_member *member, char *text)
{
	const char *pmu = strsep(&text, "/");
	const char *terms = strsep(&text, "/");

	if (!text)
		return "a '/' that is never closed (write PMU/EVENT/)";
	if (!consists_of(pmu, NAME_BYTES) || *pmu == '.' || strlen(pmu) >= sizeof(member->pmu))
		return "no PMU's name before the '/' (write PMU/EVENT/)";
	if (!consists_of(terms, NAME_BYTES ",") || strstr(terms, ",,") || *terms == ',' ||
	    terms[strlen(terms) - 1] == ',')
		return "a missing or malformed term (write PMU/EVENT/ or PMU/TERM=VALUE,.../)";
	member->modes = parse_modes(text + (*text == ':'));
	if (*text && !member->modes)
		return MODES_ONLY;
	memcpy(member->pmu, pmu, strlen(pmu) + 1);
	memcpy(member->body, terms, strlen(terms) + 1);
	return NULL;
}

/* @group_modes is what follows the group's brace. A member's own modes come before those. */
static const char *parse_member(struct pmu_member *member, const char *bytes, size_t size,
				const char *group_modes)
{
	char text[sizeof(member->name)] = { 0 };

	memcpy(text, bytes, size);
	memcpy(member->name, bytes, size);
	if (strpbrk(text, "{}"))
		return "a brace out of place (write a group as {a,b}; groups do not nest)";

	const char *wrong = (strchr(text, '/') ? parse_slashed : parse_plain)(member, text);

	if (!wrong && !member->modes && *group_modes) {
		member->modes = parse_modes(group_modes + 1);
		memcpy(member->name + size, group_modes, strlen(group_modes));
	}
	return wrong;
}

/* Where the members are. */
struct outline {
	const char *start;
	const char *end;
	const char *modes;
	size_t count;
};

static const char *find_outline(const char *text, struct outline *outline)
{
	bool is_group = *text == '{';
	const char *end = is_group ? strrchr(text, '}') : strchr(text, '\0');

	if (!end)
		return "a '{' that is never closed (write a group as {a,b})";
	*outline = (struct outline){ text + is_group, end, end + is_group, 0 };
	if (text[pmu_spelling_span(text, strlen(text))])
		return "a list, where one event or group belongs (write a group as {a,b})";
	if (*outline->modes && (*outline->modes != ':' || !parse_modes(outline->modes + 1)))
		return MODES_ONLY;
	for (const char *at = outline->start; at <= end; at += pmu_spelling_span(at, end - at) + 1)
		outline->count++;
	_Static_assert(PMU_GROUP_MAX == 32, "the message names the limit");
	return outline->count > PMU_GROUP_MAX ? "more than 32 events in a group (split it)" : NULL;
}

static const char *parse_members(struct pmu_spelling *spelling, const struct outline *outline)
{
	const char *at = outline->start;

	for (; spelling->count < outline->count; spelling->count++) {
		struct pmu_member *member = &spelling->members[spelling->count];
		size_t size = pmu_spelling_span(at, outline->end - at);
		const char *wrong = parse_member(member, at, size, outline->modes);

		if (wrong)
			return wrong;
		for (const struct pmu_member *other = spelling->members; other < member; other++)
			if (pmu_member_equals(member, other))
				return "the same event twice (name each once)";
		at += size + 1;
	}
	return NULL;
}

int pmu_spelling_parse(const char *bytes, size_t size, struct pmu_spelling **out,
		       struct fault *fault)
{
	char text[LIMIT_PATTERN_LENGTH + 1] = { 0 };
	AUTO_FREE struct pmu_spelling *spelling = NULL;
	struct outline outline;

	if (!size || size > LIMIT_PATTERN_LENGTH || memchr(bytes, '\0', size))
		return fault_set(fault, -EINVAL, "a PMU event has 1 to %d bytes, none of them NUL",
				 LIMIT_PATTERN_LENGTH);
	memcpy(text, bytes, size);

	const char *wrong = find_outline(text, &outline);

	if (!wrong) {
		spelling = calloc(1, sizeof(*spelling) + outline.count * sizeof(struct pmu_member));
		if (!spelling)
			return fault_no_memory(fault);
		memcpy(spelling->text, text, size);
		wrong = parse_members(spelling, &outline);
	}
	if (wrong)
		return fault_set(fault, -EINVAL, "%s: %s", text, wrong);
	*out = TAKE(spelling);
	return 0;
}

bool pmu_member_equals(const struct pmu_member *a, const struct pmu_member *b)
{
	return a->modes == b->modes && strcmp(a->pmu, b->pmu) == 0 && strcmp(a->body, b->body) == 0;
}

bool pmu_spelling_equals(const struct pmu_spelling *a, const struct pmu_spelling *b)
{
	for (size_t i = 0; a->count == b->count && i < a->count; i++)
		if (!pmu_member_equals(&a->members[i], &b->members[i]))
			return false;
	return a->count == b->count;
}
