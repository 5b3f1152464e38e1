#include "ctl/config/options.h"

#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/cli/values.h"
#include "ctl/config/schema.h"

#define MAX_VALUES 1024

typedef int value_reader(const struct node *value, const struct option_spec *option,
			 struct arguments *arguments);

size_t node_length(const struct node *list)
{
	if (!list || list->kind == NODE_NULL)
		return 0;
	return list->kind == NODE_LIST ? list->count : 1;
}

const struct node *node_item(const struct node *list, size_t index)
{
	return list->kind == NODE_LIST ? list->items[index] : list;
}

int node_expect_text(const struct node *node, const char *what)
{
	switch (node->kind) {
	case NODE_SCALAR:
		return EXIT_OK;
	case NODE_NULL:
		return REFUSE(node->where, "%s needs a value", what);
	case NODE_LIST:
		return REFUSE(node->where,
			      "%s takes one value, not a list; quote a value that starts with [",
			      what);
	default:
		return REFUSE(node->where,
			      "%s takes one value, not a mapping; quote a value that starts with {",
			      what);
	}
}

int node_read_flag(const struct node *node, const char *what, bool *flag)
{
	if (node_expect_text(node, what))
		return EXIT_USAGE;

	int truth = spelled_truth(node->text);

	if (truth < 0 && strcmp(node->text, "0") != 0 && strcmp(node->text, "1") != 0)
		return REFUSE(node->where, "%s takes true or false, not '%s'", what, node->text);
	*flag = truth > 0 || *node->text == '1';
	return EXIT_OK;
}

static int refuse_key(const struct node *key, const char *what, const struct syntax *syntax)
{
	struct guess guess = { .typed = key->text };
	AUTO_FREE char *names = NULL;

	FOR_EACH_OPTION (option, syntax) {
		guess_offer(&guess, option->name);
		text_join(&names, ", ", option->name);
	}
	if (guess.best)
		return REFUSE(key->where, "%s has no option '%s'; did you mean '%s'?", what,
			      key->text, guess.best);
	return REFUSE(key->where, "%s has no option '%s'; it takes: %s", what, key->text, names);
}

int node_expect_keys(const struct node *node, const char *what, const struct syntax *syntax)
{
	if (node->kind != NODE_MAPPING)
		return REFUSE(node->where, "%s has to be a mapping, with lines such as '%s: ...'",
			      what, syntax_next(syntax, NULL)->name);
	for (size_t i = 0; i < node->count; i += 2) {
		if (!syntax_option(syntax, node->items[i]->text))
			return refuse_key(node->items[i], what, syntax);
	}
	return EXIT_OK;
}

static int read_text(const struct node *value, const struct option_spec *option,
		     struct arguments *arguments)
{
	if (node_expect_text(value, option->name))
		return EXIT_USAGE;
	return arguments_add(arguments, option, value->text, value->where) ? EXIT_OK : EXIT_USAGE;
}

static int read_flag(const struct node *value, const struct option_spec *option,
		     struct arguments *arguments)
{
	bool flag;

	if (node_read_flag(value, option->name, &flag))
		return EXIT_USAGE;
	return !flag || arguments_add(arguments, option, "", value->where) ? EXIT_OK : EXIT_USAGE;
}

static int read_with_commas(const struct node *list, const struct option_spec *option,
			    struct arguments *arguments)
{
	AUTO_FREE char *text = NULL;

	for (size_t i = 0; i < node_length(list); i++) {
		if (node_expect_text(node_item(list, i), option->name))
			return EXIT_USAGE;
		text_join(&text, ",", node_item(list, i)->text);
	}
	return !text || arguments_add(arguments, option, text, list->where) ? EXIT_OK : EXIT_USAGE;
}

/* `WORD`, `WORD: OPERAND`, or `WORD:` above its options. */
static int read_section(const struct node *value, const struct option_spec *option,
			struct arguments *arguments)
{
	if (value->kind != NODE_MAPPING)
		return read_text(value, option, arguments);
	if (value->count != 2)
		return REFUSE(
			value->where,
			"%s takes one word, such as '%s:', with its options indented below it",
			option->name, option->words->text);

	const struct node *word = value->items[0];
	const struct node *body = value->items[1];
	const struct argument *argument = arguments_add(arguments, option, word->text, word->where);

	if (!argument)
		return EXIT_USAGE;
	if (body->kind == NODE_SCALAR && argument->section->syntax->max_operands)
		return arguments_add_operand(argument->section, body->text);
	return body->kind == NODE_NULL ? EXIT_OK : node_read_options(body, argument->section);
}

static value_reader *reader_of(const struct option_spec *option)
{
	if (!option->placeholder)
		return read_flag;
	if (option_takes_commas(option))
		return read_with_commas;
	return option->words && option->words->section ? read_section : read_text;
}

static int read_option(const struct node *value, const struct option_spec *option,
		       struct arguments *arguments)
{
	value_reader *read_value = reader_of(option);
	int status = EXIT_OK;

	if (node_length(value) > MAX_VALUES)
		return REFUSE(value->where, "%s is over the limit of %d values", option->name,
			      MAX_VALUES);
	if (!option->repeatable)
		return read_value(value, option, arguments);
	for (size_t i = 0; !status && i < node_length(value); i++)
		status = read_value(node_item(value, i), option, arguments);
	return status;
}

int node_read_options(const struct node *node, struct arguments *arguments)
{
	int status = node_expect_keys(node, arguments->title, arguments->syntax);

	if (!arguments->where)
		arguments->where = node->where;
	for (size_t i = 0; !status && i < node->count; i += 2)
		status = read_option(node->items[i + 1],
				     syntax_option(arguments->syntax, node->items[i]->text),
				     arguments);
	return status;
}
