#include "ctl/help.h"

#include "ctl/cli/memory.h"
#include "ctl/cli/values.h"

#define HELP_COLUMN 30

static void print_option(const struct option_spec *option)
{
	int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");

	width += printf("--%s", option->name);
	if (option->placeholder)
		width += printf("=%s", option->placeholder);
	if (width > HELP_COLUMN - 2) {
		putchar('\n');
		width = 0;
	}
	printf("%*s%s%s%s", HELP_COLUMN - width, "", option->help,
	       option->required ? "; required" : "", option->repeatable ? "; repeatable" : "");
	if (option->alias)
		printf("; also --%s", option->alias);
	putchar('\n');
	if (option->words && !option->words->section) {
		AUTO_FREE char *words = words_join(option->words);

		printf("%*sOne of: %s\n", HELP_COLUMN, "", words);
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
	for (; *verbs; verbs++)
		printf("  %-20s%s\n", (*verbs)->name, (*verbs)->syntax.summary);
	puts("\nOptions:");
	print_options(general);
	puts("\nExit status: 0 done, 1 failed or refused, 2 bad command line, 3 no daemon "
	     "answers.\n"
	     "`run` exits as its command does, or with 125 if tallyctl itself fails.\n"
	     "\nExample:\n"
	     "  tallyctl run -- tar czf /dev/null /usr/include\n"
	     "\n`tallyctl VERB --help` describes a verb.");
}
