#include "tests/fuzz/support/fuzz.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <locale.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/log.h"

#define DENY(call)                                             \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

void fuzz_fail(const char *file, int line, const char *claim)
{
	dprintf(STDERR_FILENO, "%s:%d: this does not hold: %s\n", file, line, claim);
	abort();
}

/* In place of the daemons' own. It formats the line, so that the sanitizers see the arguments. */
void log_line(int priority, const char *format, ...)
{
	char line[256];
	va_list arguments;

	(void)priority;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
}

char *bytes_text(struct bytes bytes)
{
	char *text = strndup(bytes.size ? (const char *)bytes.data : "", bytes.size);

	REQUIRE(text);
	return text;
}

void *bytes_copy(struct bytes bytes)
{
	void *copy = malloc(bytes.size ? bytes.size : 1);

	REQUIRE(copy);
	return bytes.size ? memcpy(copy, bytes.data, bytes.size) : copy;
}

bool bytes_start_with(struct bytes bytes, const char *prefix)
{
	return bytes.size >= strlen(prefix) && memcmp(bytes.data, prefix, strlen(prefix)) == 0;
}

char *bytes_take_line(struct bytes *rest)
{
	struct bytes line = { rest->data, 0 };

	while (line.size < rest->size && line.data[line.size] && line.data[line.size] != '\n')
		line.size++;

	size_t taken = line.size + (line.size < rest->size);

	*rest = (struct bytes){ rest->data + taken, rest->size - taken };
	return bytes_text(line);
}

static const char *scratch(void)
{
	const char *path = getenv("TALLY_RUNDIR");

	REQUIRE(path);
	return path;
}

char *scratch_path(const char *name)
{
	char *path;

	REQUIRE(asprintf(&path, "%s/%s", scratch(), name) > 0);
	return path;
}

void scratch_write(const char *name, struct bytes contents)
{
	AUTO_FREE char *path = scratch_path(name);
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	REQUIRE(write(fd, contents.data, contents.size) == (ssize_t)contents.size);
}

static int remove_entry(const char *path, const struct stat *state, int type, struct FTW *place)
{
	(void)state;
	(void)type;
	return place->level ? remove(path) : 0;
}

void scratch_clear(void)
{
	REQUIRE(nftw(scratch(), remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0);
}

static void remove_scratch(void)
{
	scratch_clear();
	rmdir(scratch());
}

static void make_scratch(void)
{
	const char *parent = getenv("TMPDIR");
	AUTO_FREE char *path = NULL;

	REQUIRE(asprintf(&path, "%s/tally-fuzz-XXXXXX", parent ? parent : "/tmp") > 0);
	REQUIRE(mkdtemp(path));
	setenv("TALLY_RUNDIR", path, true);
	setenv("TALLY_STATEDIR", path, true);
	setenv("HOME", path, true);
	atexit(remove_scratch);
}

static size_t count_descriptors(void)
{
	DIR *directory = opendir("/proc/self/fd");
	size_t count = 0;

	REQUIRE(directory);
	while (readdir(directory))
		count++;
	closedir(directory);
	return count;
}

void run_without_leaking(void (*use)(struct bytes input), struct bytes input)
{
	size_t before = count_descriptors();

	use(input);

	size_t after = count_descriptors();

	if (after <= before)
		return;
	/* A library may open some once, and for good. */
	use(input);
	REQUIRE(count_descriptors() <= after);
}

/* Whatever an input asks for, and even for root, nothing gets attached to the running kernel. */
static void keep_away_from_the_kernel(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		DENY(bpf),
		DENY(perf_event_open),
		DENY(fsopen),
		DENY(mount),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { ARRAY_LENGTH(steps), steps };

	REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer fixes the signature */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	(void)argc;
	(void)argv;
	setlocale(LC_CTYPE, "C.UTF-8");
	signal(SIGPIPE, SIG_IGN);
	unsetenv("NOTIFY_SOCKET");
	make_scratch();
	keep_away_from_the_kernel();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_one((struct bytes){ data, size });
	return 0;
}
