#include "ctl/config/tree.h"

#include <resolv.h>
#include <string.h>
#include <yaml.h>

#include "base/text.h"
#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"

#define MAX_DEPTH 16
#define MAX_KEYS 64
#define MAX_ANCHORS 256
#define MAX_EXPANDED_MIB 16
#define NODE_OVERHEAD 32

#define BINARY_TAG "tag:yaml.org,2002:binary"
#define MERGE_KEY "<<"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

struct anchor {
	char *name;
	const struct node *node;
};

struct builder {
	const char *name;
	const char *text; /* the file's bytes, and a zero */
	yaml_parser_t parser;
	struct tree *tree;
	struct node *open[MAX_DEPTH + 1]; /* the list of documents, then unfinished collections */
	size_t depth;
	size_t expanded_size;
	struct anchor anchors[MAX_ANCHORS];
	size_t anchor_count;
};

bool spells_null(const char *text)
{
	return !*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0;
}

int spelled_truth(const char *text)
{
	static const char *const words[] = { "false", "true", "no", "yes", "off", "on", "n", "y" };

	for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
		if (strcasecmp(words[i], text) == 0)
			return (int)(i % 2);
	}
	return -1;
}

static const struct node *const *find_pair(const struct node *mapping, const char *key)
{
	for (size_t i = 0; i + 1 < mapping->count; i += 2) {
		if (strcmp(mapping->items[i]->text, key) == 0)
			return &mapping->items[i];
	}
	return NULL;
}

const struct node *node_find(const struct node *mapping, const char *key)
{
	const struct node *const *pair =
		mapping->kind == NODE_MAPPING ? find_pair(mapping, key) : NULL;

	return pair ? pair[1] : NULL;
}

void tree_free(struct tree *tree)
{
	while (tree->latest) {
		struct node *node = tree->latest;

		tree->latest = node->earlier;
		free(node->where);
		free(node->text);
		free(node->items);
		free(node);
	}
	free(tree);
}

static struct node *new_node(struct builder *builder, enum node_kind kind, size_t line)
{
	struct node *node = allocate(1, sizeof(*node));

	node->kind = kind;
	node->where = text_format("%s:%zu", builder->name, line + 1);
	node->expanded_size = NODE_OVERHEAD;
	node->earlier = builder->tree->latest;
	builder->tree->latest = node;
	return node;
}

static void append(struct node *parent, const struct node *item)
{
	must_have(repeated_append(parent->items, parent->count, item));
}

static int check_key(const struct node *mapping, const struct node *key)
{
	if (key->kind != NODE_SCALAR)
		return REFUSE(key->where,
			      "a key has to be a word; quote a value that starts with { or [");

	const struct node *const *earlier = find_pair(mapping, key->text);

	if (earlier)
		return REFUSE(key->where, "'%s' is given twice; the first is at %s", key->text,
			      (*earlier)->where);
	if (mapping->count >= 2 * (size_t)MAX_KEYS)
		return REFUSE(key->where, "a mapping is over the limit of %d keys", MAX_KEYS);
	return EXIT_OK;
}

static int attach(struct builder *builder, const struct node *node)
{
	struct node *parent = builder->open[builder->depth];

	if (parent->kind == NODE_MAPPING && parent->count % 2 == 0 && check_key(parent, node))
		return EXIT_USAGE;
	append(parent, node);
	parent->expanded_size += node->expanded_size;
	return EXIT_OK;
}

static int charge(struct builder *builder, const struct node *node)
{
	builder->expanded_size += node->expanded_size;
	if (builder->expanded_size <= (size_t)MAX_EXPANDED_MIB << 20)
		return EXIT_OK;
	return REFUSE(builder->open[builder->depth]->where,
		      "with its aliases written out, the file is over the limit of %d MiB",
		      MAX_EXPANDED_MIB);
}

static int add_anchor(struct builder *builder, const yaml_char_t *name, const struct node *node)
{
	if (!name)
		return EXIT_OK;
	if (builder->anchor_count == MAX_ANCHORS)
		return REFUSE(node->where, "the file is over the limit of %d anchors", MAX_ANCHORS);
	builder->anchors[builder->anchor_count++] =
		(struct anchor){ must(strdup((const char *)name)), node };
	return EXIT_OK;
}

/* Another program's tag, such as !include or !env, would otherwise be loaded as plain text. */
static int check_tag(const struct node *node, const yaml_char_t *tag)
{
	static const char standard[] = "tag:yaml.org,2002:";

	if (tag && strncmp((const char *)tag, standard, strlen(standard)) != 0)
		return REFUSE(node->where,
			      "the tag '%s' is unknown; quote a value that starts with !",
			      (const char *)tag);
	return EXIT_OK;
}

static int check_node(struct builder *builder, const struct node *node, const yaml_char_t *tag,
		      const yaml_char_t *anchor)
{
	return check_tag(node, tag) || charge(builder, node) || add_anchor(builder, anchor, node)
		       ? EXIT_USAGE
		       : EXIT_OK;
}

/* NULL if @text is not base64. */
static char *decode_binary(const char *text, size_t *length)
{
	AUTO_FREE char *bytes = allocate(*length + 1, 1);
	int size = b64_pton(text, (unsigned char *)bytes, *length);

	*length = size;
	return size < 0 ? NULL : TAKE(bytes);
}

static int add_scalar(struct builder *builder, const yaml_event_t *event)
{
	const char *tag = (const char *)event->data.scalar.tag;
	const char *text = (const char *)event->data.scalar.value;
	size_t length = event->data.scalar.length;
	bool is_null =
		tag ? strcmp(tag, YAML_NULL_TAG) == 0
		    : event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && spells_null(text);
	struct node *node =
		new_node(builder, is_null ? NODE_NULL : NODE_SCALAR, event->start_mark.line);

	node->text = tag && strcmp(tag, BINARY_TAG) == 0 ? decode_binary(text, &length)
							 : must(strdup(text));
	node->expanded_size += length;
	if (!node->text)
		return REFUSE(node->where, "a !!binary value has to be base64");
	if (strlen(node->text) != length)
		return REFUSE(node->where, "a value cannot hold a zero byte");
	if (check_node(builder, node, event->data.scalar.tag, event->data.scalar.anchor))
		return EXIT_USAGE;
	return attach(builder, node);
}

static int add_alias(struct builder *builder, const yaml_event_t *event)
{
	AUTO_FREE char *where = text_format("%s:%zu", builder->name, event->start_mark.line + 1);
	const char *name = (const char *)event->data.alias.anchor;
	size_t index = builder->anchor_count;

	while (index && strcmp(builder->anchors[index - 1].name, name) != 0)
		index--;
	if (!index)
		return REFUSE(where, "there is no anchor &%s; quote a glob that starts with *",
			      name);

	const struct node *node = builder->anchors[index - 1].node;

	for (size_t depth = 1; depth <= builder->depth; depth++) {
		if (builder->open[depth] == node)
			return REFUSE(where, "the alias *%s is inside its own anchor", name);
	}
	return charge(builder, node) ? EXIT_USAGE : attach(builder, node);
}

static int open_collection(struct builder *builder, const yaml_event_t *event)
{
	bool is_list = event->type == YAML_SEQUENCE_START_EVENT;
	struct node *node =
		new_node(builder, is_list ? NODE_LIST : NODE_MAPPING, event->start_mark.line);

	if (builder->depth == MAX_DEPTH)
		return REFUSE(node->where, "the nesting is over the limit of %d levels", MAX_DEPTH);
	builder->open[++builder->depth] = node;
	return is_list ? check_node(builder, node, event->data.sequence_start.tag,
				    event->data.sequence_start.anchor)
		       : check_node(builder, node, event->data.mapping_start.tag,
				    event->data.mapping_start.anchor);
}

static int inherit(struct node *mapping, const struct node *source)
{
	if (source->kind != NODE_MAPPING)
		return REFUSE(mapping->where, MERGE_KEY " takes a mapping, or a list of them");
	for (size_t i = 0; i < source->count; i += 2) {
		if (find_pair(mapping, source->items[i]->text))
			continue;
		if (check_key(mapping, source->items[i]))
			return EXIT_USAGE;
		append(mapping, source->items[i]);
		append(mapping, source->items[i + 1]);
	}
	return EXIT_OK;
}

/* Replaces `<<: *anchor` with the pairs that @mapping does not have itself. */
static int merge(struct node *mapping)
{
	const struct node *const *pair = find_pair(mapping, MERGE_KEY);

	if (!pair)
		return EXIT_OK;

	const struct node *source = pair[1];
	size_t index = pair - mapping->items;
	int status = source->kind == NODE_LIST ? EXIT_OK : inherit(mapping, source);

	for (size_t i = 0; source->kind == NODE_LIST && !status && i < source->count; i++)
		status = inherit(mapping, source->items[i]);
	mapping->count -= 2;
	memmove(&mapping->items[index], &mapping->items[index + 2],
		(mapping->count - index) * sizeof(struct node *));
	return status;
}

static int close_collection(struct builder *builder)
{
	struct node *node = builder->open[builder->depth--];

	return node->kind == NODE_MAPPING && merge(node) ? EXIT_USAGE : attach(builder, node);
}

static int take_event(struct builder *builder, const yaml_event_t *event)
{
	switch (event->type) {
	case YAML_SCALAR_EVENT:
		return add_scalar(builder, event);
	case YAML_ALIAS_EVENT:
		return add_alias(builder, event);
	case YAML_SEQUENCE_START_EVENT:
	case YAML_MAPPING_START_EVENT:
		return open_collection(builder, event);
	case YAML_SEQUENCE_END_EVENT:
	case YAML_MAPPING_END_EVENT:
		return close_collection(builder);
	default:
		return EXIT_OK;
	}
}

/* Lines count from 0, and end with LF, CR or both. */
static const char *next_line(const char *text)
{
	text += strcspn(text, "\r\n");
	text += *text == '\r';
	return text + (*text == '\n');
}

/* YAML allows tabs on a line with at most a comment, and libyaml does not. */
static void replace_idle_tabs(char *text)
{
	if (starts_with(text, BYTE_ORDER_MARK))
		text += strlen(BYTE_ORDER_MARK);
	for (char *line = text; *line; line += next_line(line) - line) {
		size_t indent = strspn(line, " \t");

		if (strchr("#\r\n", line[indent]))
			memset(line, ' ', indent);
	}
}

static size_t line_of_fault(const yaml_parser_t *parser, const char *file)
{
	const char *fault = file + parser->problem_offset;
	size_t line = 0;

	if (parser->error != YAML_READER_ERROR)
		return parser->problem_mark.line;
	for (const char *text = next_line(file); *text && text <= fault; text = next_line(text))
		line++;
	return line;
}

static bool line_has(const char *line, const char *text)
{
	return memmem(line, strcspn(line, "\r\n"), text, strlen(text));
}

/* The likely cause, where libyaml's words would not lead to it. */
static const char *advise(const char *file, const char *line, const char *context)
{
	if (line[strspn(line, " -")] == '\t')
		return "YAML does not allow tabs in indentation, so use spaces";
	if (line_has(line, "```"))
		return "remove the Markdown fence";
	if (strstr(context, "alias"))
		return "quote a glob that starts with *";
	if (line_has(line, "{") || line_has(line, "["))
		return "close the bracket, or quote a value that starts with one";
	if (strstr(file, NO_BREAK_SPACE))
		return "the file has a no-break space (U+00A0), which YAML does not take for a "
		       "space";
	return "check the indentation and the quotes";
}

/* For bytes that libyaml could not decode, or that it took for a control character. */
static int refuse_bytes(const char *where, const char *problem, int value)
{
	/* The zeros of a wider encoding pass for control characters. */
	if (value && strstr(problem, "control"))
		return REFUSE(where, "bad YAML: %s", problem);
	return REFUSE(where,
		      "this is neither UTF-8 nor UTF-16 with a byte order mark (%s); save the file "
		      "as UTF-8, or convert it with iconv",
		      value ? problem : "it has a zero byte");
}

/* Says on which line of @file, which messages call @name, @parser stopped, and the likely cause. */
static int refuse_syntax(const yaml_parser_t *parser, const char *name, const char *file)
{
	const char *problem = parser->problem ? parser->problem : "out of memory";
	bool is_utf8 = parser->encoding == YAML_UTF8_ENCODING;
	size_t number = line_of_fault(parser, file);
	const char *line = file;
	AUTO_FREE char *where = text_format("%s:%zu", name, number + 1);

	if (parser->error == YAML_READER_ERROR)
		return refuse_bytes(is_utf8 ? where : name, problem, parser->problem_value);
	while (number--)
		line = next_line(line);

	const char *advice = is_utf8 ? advise(file, line, parser->context ?: "")
				     : "check the quotes, and that no line, even a blank one, is "
				       "indented with a tab";

	if (!parser->context)
		return REFUSE(where, "bad YAML: %s (%s)", advice, problem);
	return REFUSE(where, "bad YAML: %s (%s %s from line %zu)", advice, problem, parser->context,
		      parser->context_mark.line + 1);
}

static int build(struct builder *builder)
{
	for (;;) {
		yaml_event_t event;

		if (!yaml_parser_parse(&builder->parser, &event))
			return refuse_syntax(&builder->parser, builder->name, builder->text);

		bool is_last = event.type == YAML_STREAM_END_EVENT;
		int status = take_event(builder, &event);

		yaml_event_delete(&event);
		if (status || is_last)
			return status;
	}
}

struct tree *tree_parse(const char *name, const char *bytes, size_t size)
{
	AUTO_FREE char *text = memcpy(allocate(size + 1, 1), bytes, size);
	AUTO(tree) tree = allocate(1, sizeof(*tree));
	struct builder builder = { .name = name, .text = text, .tree = tree };

	replace_idle_tabs(text);
	builder.open[0] = tree->documents = new_node(&builder, NODE_LIST, 0);
	must_have(yaml_parser_initialize(&builder.parser));
	yaml_parser_set_input_string(&builder.parser, (const unsigned char *)text, size);

	int status = build(&builder);

	yaml_parser_delete(&builder.parser);
	while (builder.anchor_count)
		free(builder.anchors[--builder.anchor_count].name);
	return status ? NULL : TAKE(tree);
}
