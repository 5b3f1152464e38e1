/*
 * The input is a YAML file. It has to fare the same with a byte order mark and CRLF, and its text
 * has to read back when it is written as a value.
 */
#include <string.h>

#include "ctl/config/config.h"
#include "ctl/config/tree.h"
#include "tests/fuzz/support/capture.h"

static bool is_accepted(const void *data, size_t size)
{
	AUTO(client) client = NULL;
	AUTO(tally_configuration) configuration = NULL;
	struct capture capture;

	REQUIRE(!client_open(NULL, NULL, &client));
	REQUIRE(!tally_configuration_create(client->handle, NULL, &configuration));
	capture_begin(&capture);

	int status = config_read(client, "input", data, size, configuration);

	free(capture_end(&capture, status));
	return !status;
}

static void check_as_saved_on_windows(struct bytes input, bool accepted)
{
	AUTO_FREE char *file = malloc(2 * input.size + 4);

	REQUIRE(file);

	char *end = stpcpy(file, "\xef\xbb\xbf");

	for (size_t i = 0; i < input.size; i++) {
		if (!input.data[i] || input.data[i] == '\r' || input.data[i] >= 0x80)
			return;
		if (input.data[i] == '\n')
			*end++ = '\r';
		*end++ = (char)input.data[i];
	}
	REQUIRE(is_accepted(file, end - file) == accepted);
}

static void check_as_a_value(const char *text)
{
	AUTO_FREE char *file = NULL;
	size_t size;
	FILE *stream = open_memstream(&file, &size);

	REQUIRE(stream);
	fputs("key: ", stream);
	scalar_write(stream, text);
	fclose(stream);

	AUTO(tree) tree = tree_parse("value", file, size);

	REQUIRE(tree && tree->documents->count == 1);

	const struct node *value = node_find(tree->documents->items[0], "key");

	REQUIRE(value && value->kind == NODE_SCALAR && strcmp(value->text, text) == 0);
}

void fuzz_one(struct bytes input)
{
	AUTO_FREE char *text = bytes_text(input);

	check_as_saved_on_windows(input, is_accepted(input.data, input.size));
	check_as_a_value(text);
}
