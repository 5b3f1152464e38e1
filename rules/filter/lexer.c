#include <stdio.h>
#include <string.h>

#include "base/scoped.h"
#include "rules/filter/token.h"

#define NO_REGEX \
	"there are no regular expressions (compare with a string, in which * matches anything)"
#define USE_QUOTES "(put text in double quotes)"

/* A symbol comes before any that begins it. One with advice is a likely mistake. */
static const struct symbol {
	const char *spelling;
	enum filter_opcode opcode;
	unsigned int precedence;
	const char *advice;
} symbols[] = {
	{ "===", .advice = "'===' is not an operator (write '==')" },
	{ "!==", .advice = "'!==' is not an operator (write '!=')" },
	{ "=~", .advice = NO_REGEX },
	{ "=<", .advice = "'=<' is not an operator (write '<=')" },
	{ "=>", .advice = "'=>' is not an operator (write '>=')" },
	{ "<>", .advice = "'<>' is not an operator (write '!=')" },
	{ "->", .advice = "fields have no members" },
	{ "||", .opcode = FILTER_OR, .precedence = 1 },
	{ "&&", .opcode = FILTER_AND, .precedence = 2 },
	{ "==", .opcode = FILTER_EQUAL, .precedence = 3 },
	{ "!=", .opcode = FILTER_NOT_EQUAL, .precedence = 3 },
	{ "<<", .opcode = FILTER_SHIFT_LEFT, .precedence = 8 },
	{ ">>", .opcode = FILTER_SHIFT_RIGHT, .precedence = 8 },
	{ "<=", .opcode = FILTER_LESS_EQUAL, .precedence = 4 },
	{ ">=", .opcode = FILTER_GREATER_EQUAL, .precedence = 4 },
	{ "<", .opcode = FILTER_LESS, .precedence = 4 },
	{ ">", .opcode = FILTER_GREATER, .precedence = 4 },
	{ "|", .opcode = FILTER_BIT_OR, .precedence = 5 },
	{ "^", .opcode = FILTER_BIT_XOR, .precedence = 6 },
	{ "&", .opcode = FILTER_BIT_AND, .precedence = 7 },
	{ "+", .opcode = FILTER_PLUS },
	{ "-", .opcode = FILTER_NEGATE },
	{ "!", .opcode = FILTER_NOT },
	{ "~", .opcode = FILTER_COMPLEMENT },
	{ "=", .advice = "'=' is not an operator (write '==' to compare)" },
	{ "*", .advice = "filters have no arithmetic (a wildcard goes inside double quotes)" },
	{ "/", .advice = "filters have no arithmetic " USE_QUOTES },
	{ "%", .advice = "filters have no arithmetic (for a power of two, mask with '&')" },
	{ "'", .advice = "strings take double quotes" },
	{ ".", .advice = "fields have no members " USE_QUOTES },
	{ "[", .advice = "fields have no elements" },
	{ ",", .advice = "unexpected ',' (join conditions with '&&' or '||')" },
};

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static int scan_symbol(const struct source *source, struct token *token)
{
	const char *text = source->text + token->offset;

	for (const struct symbol *symbol = symbols; symbol < symbols + ARRAY_LENGTH(symbols);
	     symbol++) {
		if (!starts_with(text, symbol->spelling))
			continue;
		if (symbol->advice)
			return filter_refuse(source, token->offset, "%s", symbol->advice);
		token->kind = TOKEN_OPERATOR;
		token->length = strlen(symbol->spelling);
		token->instruction.opcode = symbol->opcode;
		token->precedence = symbol->precedence;
		return 0;
	}
	if (*text >= ' ' && *text <= '~')
		return filter_refuse(source, token->offset, "unexpected '%c'", *text);
	return filter_refuse(source, token->offset, "unexpected byte 0x%02x outside a string",
			     (unsigned char)*text);
}

static int scan_context(const struct source *source, struct token *token)
{
	const char *text = source->text + token->offset;
	char name[64];

	token->kind = TOKEN_VALUE;
	token->length = 1 + strspn(text + 1, FILTER_NAME_BYTES ".");
	/* What is cut short here is no real name either way. */
	(void)snprintf(name, sizeof(name), "%.*s", (int)token->length, text);
	token->instruction.opcode = FILTER_CONTEXT;
	if (context_field_find(name, CONTEXT_COUNT, &token->instruction.context))
		return 0;
	return filter_refuse(source, token->offset, "an unknown context field (the nearest is %s)",
			     context_field_nearest(name, CONTEXT_COUNT));
}

static int scan_field(const struct source *source, struct token *token)
{
	const char *text = source->text + token->offset;

	token->kind = TOKEN_VALUE;
	token->length = strspn(text, FILTER_NAME_BYTES);
	token->instruction.opcode = FILTER_FIELD;
	if (starts_with(text, &CONTEXT_PREFIX[1]))
		return filter_refuse(source, token->offset,
				     "a context field begins with '" CONTEXT_PREFIX "'");
	if (token->length > LIMIT_NAME_LENGTH)
		return filter_refuse(source, token->offset, "a field name longer than %d bytes",
				     LIMIT_NAME_LENGTH);
	return 0;
}

/* Between double quotes, a shell turns `$ctx.vpid` into `.vpid`. */
static bool is_expanded_context(const char *text)
{
	for (enum context_field field = 0; field < CONTEXT_COUNT; field++) {
		if (starts_with(text, strchr(context_field_name(field), '.')))
			return true;
	}
	return false;
}

int filter_scan_next(const struct source *source, struct token *token)
{
	size_t end = token->offset + token->length;
	bool follows_value = token->kind == TOKEN_VALUE;
	char pattern[LIMIT_PATTERN_LENGTH + 1];

	*token = (struct token){ .offset = end + strspn(source->text + end, " \t\n\v\f\r") };

	const char *text = source->text + token->offset;

	if (!*text)
		return 0;
	if (*text == '(' || *text == ')') {
		token->kind = *text == '(' ? TOKEN_OPEN : TOKEN_CLOSE;
		token->length = 1;
		return 0;
	}
	if (*text == '"')
		return filter_scan_string(source, token, pattern);
	if (*text == '$')
		return scan_context(source, token);
	if (filter_digit_value(text[*text == '.']) < 10)
		return filter_scan_number(source, token);
	if (strchr(FILTER_NAME_BYTES, *text))
		return scan_field(source, token);
	if (!follows_value && is_expanded_context(text))
		return filter_refuse(
			source, token->offset,
			"'$ctx' is missing (in a shell, put the filter in single quotes)");
	return scan_symbol(source, token);
}
