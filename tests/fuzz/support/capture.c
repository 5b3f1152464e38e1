#include "tests/fuzz/support/capture.h"

static void divert(FILE **stream, struct captured_stream *captured)
{
	captured->original = *stream;
	*stream = open_memstream(&captured->text, &captured->size);
	REQUIRE(*stream);
}

static char *restore(FILE **stream, struct captured_stream *captured)
{
	fclose(*stream);
	*stream = captured->original;
	return captured->text;
}

void capture_begin(struct capture *capture)
{
	divert(&stdout, &capture->output);
	divert(&stderr, &capture->errors);
}

char *capture_end(struct capture *capture, int status)
{
	AUTO_FREE char *output = restore(&stdout, &capture->output);
	AUTO_FREE char *errors = restore(&stderr, &capture->errors);

	REQUIRE(!status || *errors);
	return status ? NULL : TAKE(output);
}
