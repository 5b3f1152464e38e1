#include "ctl/config/files.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/config/read.h"

#define MAX_FILE_MIB 4
#define MAX_FILE_SIZE ((size_t)MAX_FILE_MIB << 20)

static char *join(const char *folder, const char *name)
{
	return text_format("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
}

/* A link that is named stays unresolved, so that pointing it at a new release replaces the old. */
char *config_origin(const char *path)
{
	struct stat state;

	if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdin") == 0 ||
	    (stat(path, &state) == 0 && !S_ISREG(state.st_mode) && !S_ISDIR(state.st_mode)))
		return NULL;

	AUTO_FREE char *head = must(strdup(path));
	AUTO_FREE char *tail = must(strdup(path));
	const char *name = basename(tail);
	bool is_entry = strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && *name != '/';
	AUTO_FREE char *folder = realpath(is_entry ? dirname(head) : path, NULL);

	if (folder)
		return is_entry ? join(folder, name) : TAKE(folder);
	folder = *path == '/' ? NULL : getcwd(NULL, 0);
	return folder ? join(folder, path) : must(strdup(path));
}

static int refuse_path(const char *path)
{
	return FAIL(EXIT_FAILED, "cannot read %s: %s", path, strerror(errno));
}

static int read_stream(struct client *client, const char *name, FILE *stream,
		       struct tally_configuration *configuration)
{
	AUTO_FREE char *bytes = allocate(MAX_FILE_SIZE + 1, 1);
	size_t size = fread(bytes, 1, MAX_FILE_SIZE + 1, stream);

	if (ferror(stream))
		return refuse_path(name);
	if (size > MAX_FILE_SIZE)
		return FAIL(EXIT_FAILED, "%s is over the limit of %d MiB", name, MAX_FILE_MIB);
	return config_read(client, name, bytes, size, configuration);
}

static int read_file(struct client *client, const char *path,
		     struct tally_configuration *configuration)
{
	FILE *stream = fopen(path, "re");

	if (!stream)
		return refuse_path(path);

	int status = read_stream(client, path, stream, configuration);

	fclose(stream);
	return status;
}

/* Editors' and package managers' leftovers are hidden or have another ending. */
static int is_configuration(const struct dirent *entry)
{
	const char *ending = strrchr(entry->d_name, '.');

	return entry->d_name[0] != '.' && ending &&
	       (strcmp(ending, ".yaml") == 0 || strcmp(ending, ".yml") == 0);
}

static int read_entry(struct client *client, const char *folder, const char *name,
		      struct tally_configuration *configuration)
{
	AUTO_FREE char *path = join(folder, name);
	struct stat about;

	/* Opening a pipe would hold up the service's start. */
	if (stat(path, &about) == 0 && !S_ISREG(about.st_mode))
		return FAIL(EXIT_FAILED, "%s is not a regular file", path);
	return read_file(client, path, configuration);
}

static int read_folder(struct client *client, const char *path,
		       struct tally_configuration *configuration)
{
	AUTO_FREE struct dirent **entries = NULL;
	/* tallyctl collates in the C locale, so the order is the same for everybody. */
	int count = scandir(path, &entries, is_configuration, alphasort);
	int status = count < 0 ? refuse_path(path) : EXIT_OK;

	/* It goes on after a bad file, so that one run reports them all. */
	for (int i = 0; i < count; i++) {
		status |= read_entry(client, path, entries[i]->d_name, configuration);
		free(entries[i]);
	}
	return status;
}

int config_read_path(struct client *client, const char *path, bool may_be_missing,
		     struct tally_configuration *configuration)
{
	struct stat about;

	if (strcmp(path, "-") == 0)
		return read_stream(client, "(standard input)", stdin, configuration);
	if (stat(path, &about) < 0)
		return errno == ENOENT && may_be_missing ? EXIT_OK : refuse_path(path);
	return S_ISDIR(about.st_mode) ? read_folder(client, path, configuration)
				      : read_file(client, path, configuration);
}
