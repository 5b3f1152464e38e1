/* Usage: TARGET FILE_OR_DIRECTORY...   Runs a target on stored inputs, with no libFuzzer. */
#include <err.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <sys/stat.h>

#include "tests/fuzz/support/fuzz.h"

static void replay(const char *path, size_t size)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	AUTO_FREE uint8_t *data = malloc(size ? size : 1);

	dprintf(STDERR_FILENO, "%s\n", path);
	REQUIRE(data && read(fd, data, size) == (ssize_t)size);
	LLVMFuzzerTestOneInput(data, size);
}

int main(int argc, char **argv)
{
	FTS *walk = argc > 1 ? fts_open(argv + 1, FTS_LOGICAL, NULL) : NULL;
	size_t count = 0;

	LLVMFuzzerInitialize(&argc, &argv);
	for (FTSENT *entry; walk && (entry = fts_read(walk));) {
		if (entry->fts_info == FTS_F) {
			replay(entry->fts_path, entry->fts_statp->st_size);
			count++;
		}
	}
	if (walk)
		fts_close(walk);
	if (!count)
		errx(EXIT_FAILURE, "found no input");
	return EXIT_SUCCESS;
}
