/*
 * The input is a snapshot file, or else the body of one, which is given a header. Each verb has to
 * cope with it, its JSON has to parse, and saving it again has to change nothing.
 */
#include <endian.h>
#include <json.h>
#include <string.h>
#include <zlib.h>

#include "ctl/verbs/verb.h"
#include "tests/fuzz/support/capture.h"

#define MAGIC "TALLYSNP"

static void write_with_header(struct bytes body)
{
	struct {
		char magic[8];
		uint32_t version;
		uint32_t checksum;
		uint64_t length;
	} header = { MAGIC, htole32(1), htole32(crc32_z(0, body.data, body.size)),
		     htole64(body.size) };
	AUTO_FREE uint8_t *file = malloc(sizeof(header) + body.size);

	REQUIRE(file);
	memcpy(mempcpy(file, &header, sizeof(header)), body.data, body.size);
	scratch_write("first", (struct bytes){ file, sizeof(header) + body.size });
}

static char *output_of(const char *file, const struct verb *verb, char **words)
{
	AUTO(arguments) arguments = arguments_new(verb->name, &verb->syntax, NULL);
	AUTO(client) client = NULL;
	struct capture capture;

	REQUIRE(!arguments_parse(arguments, words) && !client_open(file, NULL, &client));
	capture_begin(&capture);
	return capture_end(&capture, verb->run(client, arguments));
}

#define OUTPUT_OF(file, verb, ...) output_of(file, &(verb), (char *[]){ __VA_ARGS__, NULL })

static void require_json(const char *text)
{
	struct json_tokener *tokener = json_tokener_new();

	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);

	struct json_object *document = json_tokener_parse_ex(tokener, text, -1);

	REQUIRE(document);
	json_object_put(document);
	json_tokener_free(tokener);
}

static void require_no_control_bytes(char *table)
{
	for (const char *byte = table; byte && *byte; byte++)
		REQUIRE((unsigned char)*byte >= ' ' || *byte == '\n');
	free(table);
}

void fuzz_one(struct bytes input)
{
	AUTO_FREE char *first = scratch_path("first");
	AUTO_FREE char *second = scratch_path("second");

	if (bytes_start_with(input, MAGIC))
		scratch_write("first", input);
	else
		write_with_header(input);

	AUTO_FREE char *json = OUTPUT_OF(first, verb_export_maps, "--format=json");

	if (!json)
		return;
	require_json(json);
	free(OUTPUT_OF(first, verb_export_maps, "--format=csv"));
	free(OUTPUT_OF(first, verb_export_maps, "--format=sqlite"));
	free(OUTPUT_OF(first, verb_export_maps, "--format=prometheus"));
	require_no_control_bytes(OUTPUT_OF(first, verb_show_maps, "--per=channel"));
	require_no_control_bytes(OUTPUT_OF(first, verb_show_maps, "--per=owner"));
	free(OUTPUT_OF(first, verb_snapshot, second));

	AUTO_FREE char *again = OUTPUT_OF(second, verb_export_maps, "--format=json");

	REQUIRE(again && strcmp(again, json) == 0);
}
