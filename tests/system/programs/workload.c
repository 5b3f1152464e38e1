/*
 * An instrumented program that does what a script says. The script is its arguments; without any,
 * each line of stdin is a script, and is answered with "done".
 *
 *   ping N                  N times app:ping, which has no fields
 *   item N                  N times app:item, with n = 0, 1, 2... and colour = red, green, blue...
 *   sample N S U D TEXT     N times app:sample, with the fields s, u, d and text
 *   value S                 app:sample once, with that s
 *   text TEXT               app:sample once, with that text
 *   slow N, lost N          N times disk:slow at the level WARNING, or disk:lost at CRIT
 *   threads N STEP          N threads do STEP at once
 *   children N STEP         N children in turn do STEP and _exit()
 *   both STEP STEP          makes two steps one
 *   cpu N                   moves to that CPU
 *   name TEXT               takes that command name
 *   touch N                 takes N page faults
 *   attach, freeze          print what tally_attach() or tally_freeze() returns
 *   exec                    becomes a new workload, which reads stdin and answers for this line
 *   die                     of SIGKILL
 *
 * In TEXT, %XX is a byte; a lone = is the empty string and a lone % is NULL.
 */
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tally/event.h>

#include "proto/scoped.h"

#define MAX_THREADS 64

struct step {
	const char *name;
	void (*run)(char **arguments);
	int words; /* that follow the name */
	int steps; /* that follow those */
};

static char **run_step(char **script);
static char **skip_step(char **script);

static long long number(const char *word)
{
	return strtoll(word, NULL, 0);
}

static char *decode(const char *word)
{
	if (!strcmp(word, "%"))
		return NULL;

	char *text = calloc(strlen(word) + 1, 1);

	if (!text)
		err(1, "calloc");
	for (char *end = text; *word && *word != '='; word++) {
		if (*word == '%') {
			*end++ = (char)strtol((char[]){ word[1], word[2], 0 }, NULL, 16);
			word += 2;
		} else {
			*end++ = *word;
		}
	}
	return text;
}

static void ping(char **arguments)
{
	for (long long left = number(arguments[0]); left > 0; left--)
		TALLY_EVENT(app, ping);
}

static void item(char **arguments)
{
	static const char *const colours[] = { "red", "green", "blue" };
	long long count = number(arguments[0]);

	for (long long n = 0; n < count; n++)
		TALLY_EVENT(app, item, TALLY_INT(n, n), TALLY_STR(colour, colours[n % 3]));
}

static void sample(char **arguments)
{
	long long s = number(arguments[1]);
	unsigned long long u = strtoull(arguments[2], NULL, 0);
	double d = strtod(arguments[3], NULL);
	AUTO_FREE char *text = decode(arguments[4]);

	for (long long left = number(arguments[0]); left > 0; left--)
		TALLY_EVENT(app, sample, TALLY_INT(s, s), TALLY_UINT(u, u), TALLY_DOUBLE(d, d),
			    TALLY_STR(text, text));
}

static void sample_value(char **arguments)
{
	sample((char *[]){ "1", arguments[0], "0", "0", "=" });
}

static void sample_text(char **arguments)
{
	sample((char *[]){ "1", "0", "0", "0", arguments[0] });
}

static void slow(char **arguments)
{
	for (long long left = number(arguments[0]); left > 0; left--)
		TALLY_EVENT_AT(TALLY_LEVEL_WARNING, disk, slow);
}

static void lost(char **arguments)
{
	for (long long left = number(arguments[0]); left > 0; left--)
		TALLY_EVENT_AT(TALLY_LEVEL_CRIT, disk, lost);
}

static void *run_thread(void *script)
{
	return run_step(script);
}

static void threads(char **arguments)
{
	pthread_t ids[MAX_THREADS];
	long long count = number(arguments[0]);

	for (int i = 0; i < count; i++)
		if (i == MAX_THREADS || pthread_create(&ids[i], NULL, run_thread, arguments + 1))
			errx(1, "cannot start thread %d", i);
	for (int i = 0; i < count; i++)
		pthread_join(ids[i], NULL);
}

static void children(char **arguments)
{
	for (long long left = number(arguments[0]); left > 0; left--) {
		int status;
		pid_t child = fork();

		if (child == 0) {
			run_step(arguments + 1);
			_exit(0);
		}
		if (child < 0 || waitpid(child, &status, 0) < 0)
			err(1, "fork");
		if (status != 0 && !(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL))
			errx(1, "a child ended with the wait status %#x", status);
	}
}

static void both(char **arguments)
{
	run_step(run_step(arguments));
}

static void move_to_cpu(char **arguments)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(number(arguments[0]), &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus) < 0)
		err(1, "sched_setaffinity");
}

static void take_name(char **arguments)
{
	AUTO_FREE char *name = decode(arguments[0]);

	if (prctl(PR_SET_NAME, name) < 0)
		err(1, "prctl");
}

static void touch(char **arguments)
{
	size_t page = (size_t)getpagesize();
	size_t size = (size_t)number(arguments[0]) * page;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	madvise(memory, size, MADV_NOHUGEPAGE);
	for (size_t offset = 0; offset < size; offset += page)
		((volatile char *)memory)[offset] = 1;
	munmap(memory, size);
}

static void attach(char **arguments)
{
	(void)arguments;
	printf("%d ", tally_attach());
}

static void freeze(char **arguments)
{
	(void)arguments;
	printf("%d ", tally_freeze());
}

static void become_new(char **arguments)
{
	(void)arguments;
	execl("/proc/self/exe", "workload", "--answer", NULL);
	err(1, "exec");
}

static void die(char **arguments)
{
	(void)arguments;
	raise(SIGKILL);
}

static const struct step *find_step(const char *name)
{
	static const struct step steps[] = {
		{ "ping", ping, 1, 0 },         { "item", item, 1, 0 },
		{ "sample", sample, 5, 0 },     { "value", sample_value, 1, 0 },
		{ "text", sample_text, 1, 0 },  { "slow", slow, 1, 0 },
		{ "lost", lost, 1, 0 },         { "threads", threads, 1, 1 },
		{ "children", children, 1, 1 }, { "both", both, 0, 2 },
		{ "cpu", move_to_cpu, 1, 0 },   { "name", take_name, 1, 0 },
		{ "touch", touch, 1, 0 },       { "attach", attach, 0, 0 },
		{ "freeze", freeze, 0, 0 },     { "exec", become_new, 0, 0 },
		{ "die", die, 0, 0 },
	};

	for (size_t i = 0; name && i < ARRAY_LENGTH(steps); i++)
		if (!strcmp(steps[i].name, name))
			return &steps[i];
	errx(2, "expected a step, not %s", name ? name : "the end");
}

/* These two return what follows the step. */
static char **skip_step(char **script)
{
	const struct step *step = find_step(*script++);

	for (int i = 0; i < step->words; i++)
		if (!*script++)
			errx(2, "%s takes %d words", step->name, step->words);
	for (int i = 0; i < step->steps; i++)
		script = skip_step(script);
	return script;
}

static char **run_step(char **script)
{
	char **rest = skip_step(script);

	find_step(*script)->run(script + 1);
	return rest;
}

static void run_script(char **script)
{
	while (*script)
		script = run_step(script);
}

static void answer(void)
{
	puts("done");
	fflush(stdout);
}

static void run_line(char *line)
{
	AUTO_FREE char **script = calloc(strlen(line) + 1, sizeof(*script));
	char **end = script;

	if (!script)
		err(1, "calloc");
	for (char *word = strtok(line, " \n"); word; word = strtok(NULL, " \n"))
		*end++ = word;
	run_script(script);
	answer();
}

int main(int argc, char **argv)
{
	AUTO_FREE char *line = NULL;
	size_t size = 0;

	if (argc == 2 && !strcmp(argv[1], "--answer")) {
		answer();
	} else if (argc > 1) {
		run_script(argv + 1);
		return 0;
	}
	while (getline(&line, &size, stdin) > 0)
		run_line(line);
	return 0;
}
