#include "ctl/cli/describe.h"

#include <inttypes.h>
#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/values.h"

static struct argument *append(struct arguments *arguments, const char *name, const char *text)
{
	return arguments_append(arguments, syntax_option(arguments->syntax, name), text);
}

void describe_text(struct arguments *arguments, const char *name, const char *text,
		   const char *usual)
{
	if (text)
		append(arguments, name, text)->is_default = usual && strcmp(text, usual) == 0;
}

void describe_integer(struct arguments *arguments, const char *name, int64_t value)
{
	AUTO_FREE char *text = text_format("%" PRId64, value);

	append(arguments, name, text);
}

struct arguments *describe_choice(struct arguments *arguments, const char *name, int value,
				  int usual)
{
	const struct word *word = syntax_option(arguments->syntax, name)->words;
	struct argument *argument = append(arguments, name, word_text(word, value));

	while (word->text && word->value != value)
		word++;
	argument->choice = value;
	argument->is_default = value == usual;
	if (word->section)
		argument->section = arguments_new(word->text, word->section, arguments);
	return argument->section;
}
