#include "ctl/complete/complete.h"

#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/complete/offer.h"

/* A section takes the words after it, until the next one begins. */
static struct arguments *innermost_of(struct arguments *arguments)
{
	struct arguments *innermost = arguments;

	for (const struct argument *each = arguments->first; each; each = each->next) {
		if (each->section)
			innermost = each->section;
	}
	return innermost;
}

static void offer_options(const struct offer *offer, struct arguments *innermost)
{
	for (const struct arguments *level = innermost; level; level = level->outer) {
		const struct option_spec *option = level->syntax->options;

		for (; option && option->name; option++) {
			AUTO_FREE char *spelling = text_format("--%s", option->name);
			AUTO_FREE char *word =
				text_format("%s%s", spelling, option->placeholder ? "=" : "");
			bool is_used_up =
				!option->repeatable && arguments_find(level, option->name);

			/* An inner option hides an outer one of the same name. */
			if (!is_used_up && arguments_option(innermost, spelling) == option)
				offer_text(offer, word);
		}
	}
}

static void offer_value(const struct offer *offer, const struct option_spec *option,
			const struct arguments *innermost)
{
	if (!option || !option->placeholder)
		return;
	for (const struct word *word = option->words; word && word->text; word++)
		offer_text(offer, word->text);
	if (!option->words)
		offer_names(offer, option->placeholder, innermost);
	offer_kernel_events(offer, option, innermost);
}

/* False if the word is an operand. @parsed is whether the words before it were complete. */
static bool complete_option(struct offer offer, struct arguments *innermost, bool parsed)
{
	const char *previous = offer.line->words[offer.line->word_count - 1];
	const char *equals = strchr(offer.typed, '=');

	if (!parsed) {
		if (previous[0] == '-' && previous[1] && (previous[1] == '-' || !previous[2]))
			offer_value(&offer, arguments_option(innermost, previous), innermost);
	} else if (equals && strncmp(offer.typed, "--", 2) == 0) {
		AUTO_FREE char *spelling = must(strndup(offer.typed, equals - offer.typed));

		offer.typed = equals + 1;
		offer_value(&offer, arguments_option(innermost, spelling), innermost);
	} else if (offer.typed[0] == '-') {
		offer_options(&offer, innermost);
	} else {
		return false;
	}
	return true;
}

static void complete_in_verb(const struct offer *offer, const struct verb *verb,
			     struct arguments *general)
{
	AUTO(arguments) arguments = arguments_new(verb->name, &verb->syntax, general);
	bool parsed = !arguments_parse(arguments, general->operands + 1);
	struct arguments *innermost = innermost_of(arguments);
	const struct syntax *syntax = innermost->syntax;

	/* Such a verb's operands are another program's command line. */
	if (syntax->options_first && innermost->operand_count)
		puts("files");
	else if (complete_option(*offer, innermost, parsed))
		return;
	else if (syntax->options_first)
		puts("commands");
	else if (innermost->operand_count < syntax->max_operands && !syntax->operand_is_new)
		offer_names(offer, syntax->operands, innermost);
	else if (!syntax->operand_is_new)
		offer_options(offer, innermost);
}

void complete(const struct syntax *general_syntax, const struct verb *const *verbs,
	      const char *text, const char *replaced)
{
	AUTO(line) line = line_split(text);
	AUTO(arguments) general = arguments_new("tallyctl", general_syntax, NULL);
	const struct offer offer = { .line = line, .typed = line->partial, .replaced = replaced };

	if (!line->word_count || line->is_expanding)
		return;

	bool parsed = !arguments_parse(general, line->words + 1);
	const char *name = general->operands[0];

	if (!name && complete_option(offer, general, parsed))
		return;
	for (; *verbs; verbs++) {
		if (!name || (strcmp(name, "help") == 0 && general->operand_count == 1))
			offer_text(&offer, (*verbs)->name);
		else if (strcmp(name, (*verbs)->name) == 0)
			complete_in_verb(&offer, *verbs, general);
	}
}
