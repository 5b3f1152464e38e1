/*
 * One file for each daemon, so that commands to different daemons never overwrite each other's.
 * It holds three lines: the format and its version, the daemon, and the session.
 */
#include "ctl/client/current-session.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/digest.h"
#include "base/scoped.h"
#include "ctl/cli/memory.h"

#define FORMAT "tally-current-session 1"
#define NO_HOME "neither TALLY_HOME nor HOME is set"

/* Far above the limit on names; it only bounds the reading of a file that is not ours. */
#define NAME_ROOM 4096

static char *file_path(const char *daemon)
{
	const char *home = getenv("TALLY_HOME");

	if (!home || !*home)
		home = getenv("HOME");
	if (!home || !*home)
		return NULL;
	return text_format("%s/.tally/session-%016" PRIx64, home,
			   digest_bytes(DIGEST_START, daemon, strlen(daemon)));
}

static char *read_name(FILE *file, const char *daemon)
{
	AUTO_FREE char *head = text_format(FORMAT "\n%s\n", daemon);
	size_t start = strlen(head);
	AUTO_FREE char *content = allocate(start + NAME_ROOM, 1);
	size_t length = fread(content, 1, start + NAME_ROOM - 1, file);

	if (!feof(file) || length < start + 2 || strlen(content) != length ||
	    memcmp(content, head, start) != 0 || content[length - 1] != '\n')
		return NULL;
	return must(strndup(content + start, length - start - 1));
}

char *current_session_load(const char *daemon, char **problem)
{
	AUTO_FREE char *path = file_path(daemon);

	if (!path) {
		*problem = text_format(NO_HOME);
		return NULL;
	}

	FILE *file = fopen(path, "re");

	if (!file) {
		*problem = errno == ENOENT
				   ? text_format("`create` and `set-session` choose one")
				   : text_format("cannot read %s: %s", path, strerror(errno));
		return NULL;
	}

	char *name = read_name(file, daemon);

	fclose(file);
	if (!name)
		*problem = text_format("%s is damaged, or from a newer tallyctl", path);
	return name;
}

/* Readers see the old file or the new one, never a part. Gives an errno. */
static int replace_file(const char *path, const char *daemon, const char *name)
{
	AUTO_FREE char *directory = must(strdup(path));
	AUTO_FREE char *draft = text_format("%s.XXXXXX", path);

	if (mkdir(dirname(directory), 0700) < 0 && errno != EEXIST)
		return errno;

	AUTO_CLOSE int fd = mkstemp(draft);

	if (fd < 0)
		return errno;
	if (dprintf(fd, FORMAT "\n%s\n%s\n", daemon, name) >= 0 && rename(draft, path) == 0)
		return 0;

	int err = errno;

	unlink(draft);
	return err;
}

char *current_session_save(const char *daemon, const char *name)
{
	AUTO_FREE char *path = file_path(daemon);

	if (!path)
		return text_format(NO_HOME);

	int err = replace_file(path, daemon, name);

	return err ? text_format("cannot write %s: %s", path, strerror(err)) : NULL;
}

void current_session_forget(const char *daemon, const char *name)
{
	AUTO_FREE char *problem = NULL;
	AUTO_FREE char *current = current_session_load(daemon, &problem);
	AUTO_FREE char *path = file_path(daemon);

	if (path && current && strcmp(current, name) == 0)
		unlink(path);
}
