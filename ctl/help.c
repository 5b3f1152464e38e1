#include "ctl/help.h"

#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/terminal.h"
#include "ctl/cli/values.h"

#define HELP_COLUMN 30
#define VERB_COLUMN 22

const struct exit_meaning exit_meanings[] = {
	{ EXIT_OK, "", "Done, perhaps with warnings" },
	{ EXIT_FAILED, "", "Refused or failed" },
	{ EXIT_USAGE, "", "Bad command line, filter or key template, or an unknown kernel event" },
	{ EXIT_UNREACHABLE, "", "No daemon answers" },
	{ EXIT_RUN_FAILED, "", "run: tallyctl itself failed, or its command line is bad" },
	{ EXIT_CANNOT_EXECUTE, "", "run: the command could not be executed" },
	{ EXIT_NOT_FOUND, "", "run: the command was not found" },
	{ EXIT_SIGNAL_BASE, "+N", "run: signal N ended the command" },
	{ 0 },
};

const char exit_of_run[] = "Otherwise, run exits as its command does.";

char *help_meaning(const struct option_spec *option)
{
	return text_format("%s%s%s%s%s", option->help, option->required ? "; required" : "",
			   option->repeatable ? "; repeatable" : "",
			   option->alias ? "; also --" : "", option->alias ? option->alias : "");
}

/* Goes on from the column @indent. On a terminal, what does not fit continues below it. */
static void print_folded(int indent, const char *text)
{
	int room = (int)terminal_of(stdout).columns - indent;

	while (room > 0 && (int)strlen(text) > room) {
		const char *space = memrchr(text, ' ', room + 1) ?: strchr(text, ' ');

		if (!space)
			break;
		printf("%.*s\n%*s", (int)(space - text), text, indent, "");
		text = space + 1;
	}
	puts(text);
}

static void print_option(const struct option_spec *option)
{
	AUTO_FREE char *meaning = help_meaning(option);
	int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");

	width += printf("--%s", option->name);
	if (option->placeholder)
		width += printf("=%s", option->placeholder);
	if (width > HELP_COLUMN - 2) {
		putchar('\n');
		width = 0;
	}
	printf("%*s", HELP_COLUMN - width, "");
	print_folded(HELP_COLUMN, meaning);
	if (option->words && !option->words->section) {
		AUTO_FREE char *words = words_join(option->words);
		AUTO_FREE char *choice = text_format("One of: %s", words);

		printf("%*s", HELP_COLUMN, "");
		print_folded(HELP_COLUMN, choice);
	}
}

static void print_options(const struct syntax *syntax)
{
	for (const struct option_spec *option = syntax->options; option && option->name; option++)
		print_option(option);
}

static void print_operands(const struct syntax *syntax)
{
	if (syntax->operands)
		printf(" %s", syntax->operands);
	putchar('\n');
}

static void print_sections(const struct option_spec *option)
{
	for (const struct word *word = option->words; word && word->section; word++) {
		printf("\n--%s=%s", option->name, word->text);
		print_operands(word->section);
		printf("  %s.\n", word->section->summary);
		print_options(word->section);
	}
}

void help_verb(const struct verb *verb)
{
	const struct syntax *syntax = &verb->syntax;

	printf("Usage: tallyctl %s%s", verb->name, syntax->options ? " [OPTION]..." : "");
	print_operands(syntax);
	printf("%s.\n", syntax->summary);
	if (syntax->options)
		puts("\nOptions:");
	print_options(syntax);
	for (const struct option_spec *option = syntax->options; option && option->name; option++)
		print_sections(option);
	printf("\nExample:\n  %s\n", verb->example);
}

void help_overview(const struct syntax *general, const struct verb *const *verbs)
{
	printf("Usage: tallyctl [OPTION]... %s\n%s.\n\nVerbs:\n", general->operands,
	       general->summary);
	for (; *verbs; verbs++) {
		printf("  %-*s", VERB_COLUMN - 2, (*verbs)->name);
		print_folded(VERB_COLUMN, (*verbs)->syntax.summary);
	}
	puts("\nOptions:");
	print_options(general);
	puts("\nExit status:");
	for (const struct exit_meaning *row = exit_meanings; row->text; row++)
		printf("  %3d%-4s%s\n", row->status, row->suffix, row->text);
	printf("  %s\n", exit_of_run);
	puts("\nExample:\n"
	     "  tallyctl run -- tar czf /dev/null /usr/include\n"
	     "\n`tallyctl VERB --help` describes a verb.");
}
