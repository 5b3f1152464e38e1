#include "ctl/manual.h"

#include <string.h>

#include "ctl/cli/values.h"
#include "ctl/help.h"

static const char introduction[] =
	"# DESCRIPTION\n\n"
	"Tally keeps live, named, per-CPU counters of applications' events and of the kernel's. "
	"*tallyctl run* counts one command, and needs no set-up. The other verbs drive "
	"*tally-sessiond*(8).\n\n"
	"A _session_ is started or stopped, and holds _map channels_, which hold a value for each "
	"_key_. A _trigger_ says which events count, in which channel and under which key. A verb "
	"that is given no session uses the current one, which *create* and *set-session* choose.\n";

static const char closing[] =
	"\n# ENVIRONMENT\n\n"
	"*TALLY_RUNDIR*\n\tThe daemon's directory (default: _/run/tally_).\n\n"
	"*TALLY_HOME*, or else *HOME*\n\tHolds _.tally/_, where the current session is kept.\n\n"
	"*TMPDIR*\n\tWhere *run* makes its directory.\n\n"
	"*NO_COLOR*\n\tTurns colours off.\n\n"
	"*COLUMNS*\n\tStands for the width of the terminal.\n\n"
	"*LC_ALL*, *LC_CTYPE*, *LANG*\n\tWithout UTF-8, tables and messages are ASCII.\n\n"
	"# FILES\n\n"
	"_/etc/tally/\\*.yaml_\n\tWhat the service gives to *load*. *save* writes the format, and "
	"_share/tally/_ has examples.\n\n"
	"# SEE ALSO\n\n"
	"*tally-sessiond*(8), *TALLY_EVENT*(3), and the pages in _share/doc/tally/_ under the "
	"installation's prefix.\n";

/* Keeps scdoc from reading @text as markup. */
static void print_text(const char *text)
{
	for (const char *next = text; *next; next++) {
		if (strchr("\\*_+", *next) || (next == text && strchr("#-.[]|:;`", *next)))
			putchar('\\');
		putchar(*next);
	}
}

static void print_sentence(const char *indent, const char *text)
{
	fputs(indent, stdout);
	print_text(text);
	puts(".");
}

static void print_option(const struct option_spec *option, const char *indent)
{
	AUTO_FREE char *meaning = help_meaning(option);

	printf("\n%s", indent);
	if (option->letter)
		printf("*-%c*, ", option->letter);
	printf("*--%s*", option->name);
	if (option->placeholder) {
		fputs("=_", stdout);
		print_text(option->placeholder);
		putchar('_');
	}
	printf("\n%s", indent);
	print_sentence("\t", meaning);
	if (option->words && !option->words->section) {
		AUTO_FREE char *words = words_join(option->words);

		fputs(indent, stdout);
		print_sentence("\tOne of: ", words);
	}
}

static void print_options(const struct syntax *syntax, const char *indent)
{
	for (const struct option_spec *option = syntax->options; option && option->name; option++)
		print_option(option, indent);
}

static void print_operands(const struct syntax *syntax)
{
	if (syntax->operands) {
		putchar(' ');
		print_text(syntax->operands);
	}
	putchar('\n');
}

static void print_sections(const struct option_spec *option)
{
	for (const struct word *word = option->words; word && word->section; word++) {
		printf("\n*--%s=%s*", option->name, word->text);
		print_operands(word->section);
		print_sentence("\t", word->section->summary);
		print_options(word->section, "\t");
	}
}

/* In a literal block, only a backslash means anything to scdoc. */
static void print_example(const char *example)
{
	fputs("\nExample:\n\n```\n  ", stdout);
	for (; *example; example++) {
		if (*example == '\\')
			putchar('\\');
		putchar(*example);
	}
	puts("\n```");
}

static void print_verb(const struct verb *verb)
{
	const struct syntax *syntax = &verb->syntax;

	printf("\n## %s\n\n*tallyctl %s*%s", verb->name, verb->name,
	       syntax->options ? " [OPTION]..." : "");
	print_operands(syntax);
	print_sentence("\n", syntax->summary);
	print_options(syntax, "");
	for (const struct option_spec *option = syntax->options; option && option->name; option++)
		print_sections(option);
	print_example(verb->example);
}

void manual_print(const struct syntax *general, const struct verb *const *verbs)
{
	printf("tallyctl(1)\n\n# NAME\n\ntallyctl - %s\n\n", general->summary);
	printf("# SYNOPSIS\n\n*tallyctl* [OPTION]... %s\n\n", general->operands);
	printf("%s\n# OPTIONS\n", introduction);
	print_options(general, "");
	puts("\n# VERBS");
	for (; *verbs; verbs++)
		print_verb(*verbs);
	puts("\n# EXIT STATUS");
	for (const struct exit_meaning *row = exit_meanings; row->text; row++) {
		printf("\n*%d%s*\n", row->status, row->suffix);
		print_sentence("\t", row->text);
	}
	printf("\n%s\n", exit_of_run);
	fputs(closing, stdout);
}
