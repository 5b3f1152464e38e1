/*
 * What the tests count in the virtual machine.
 *
 *   workload work N      does N rounds, each of which every type of rule can see once
 *   workload serve       does as many as each line of /run/work.in says, and answers on work.out
 *   workload contend     emits from many threads and from signal handlers, and prints how often
 *   workload route       calls a function and makes a system call under a label
 *   workload allocate    calls functions of libc that end in jumps
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <tally/event.h>
#include <unistd.h>

#define THREADS 12
#define LONGEST_ROUTE 70
#define ROUNDS_PER_ROUTE 2000

long probed(int first, long second, long third, long fourth, long fifth, long sixth);

short in_memory[] = { -3, -4 };

/* As if it came from another file, so that the compiler makes no copy with fewer arguments. */
__attribute__((weak)) long probed(int first, long second, long third, long fourth, long fifth,
				  long sixth)
{
	return first + second + third + fourth + fifth + sixth;
}

static void work(int rounds)
{
	/* On the stack, where it is surely in memory. */
	char path[] = "/no/such/file";

	for (int i = 0; i < rounds; i++) {
		TALLY_EVENT(app, ping);
		syscall(SYS_splice, -7, 1L, -8, 2L, 3L, 4);
		syscall(SYS_faccessat, AT_FDCWD, path, R_OK);
		syscall(SYS_lseek, 9999, (long)i, SEEK_SET);
		kill(getpid(), SIGURG);
		probed(-rounds, 2, 3, 4, 5, 6);
		STAP_PROBE3(app, step, -rounds, in_memory[i & 1], 7);
	}
}

static int serve(void)
{
	FILE *in = fopen("/run/work.in", "r+");
	int out = open("/run/work.out", O_RDWR);
	char line[32];

	while (in && fgets(line, sizeof(line), in)) {
		work((int)strtol(line, NULL, 10));
		dprintf(out, "done\n");
	}
	return EXIT_FAILURE;
}

static atomic_long signal_count;

static void on_signal(int number)
{
	TALLY_EVENT(app, request, TALLY_STR(route, "signal"), TALLY_INT(size, number));
	signal_count++;
}

/* Routes of every length, each of which ends where readable memory does. */
static void *emit_routes(void *end)
{
	for (int round = 0; round < ROUNDS_PER_ROUTE; round++) {
		for (int length = 1; length <= LONGEST_ROUTE; length++) {
			TALLY_EVENT(app, request, TALLY_STR(route, (char *)end - 1 - length),
				    TALLY_INT(size, length));
		}
	}
	return NULL;
}

static int contend(void)
{
	size_t page_size = getpagesize();
	char *page = mmap(NULL, 2 * page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0);
	struct itimerval often = { { 0, 2000 }, { 0, 2000 } };
	pthread_t threads[THREADS];
	sigset_t alarm;

	if (page == MAP_FAILED || mprotect(page + page_size, page_size, PROT_NONE) ||
	    tally_attach())
		return EXIT_FAILURE;
	memset(page, 'x', page_size - 1);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_RESTART },
		  NULL);
	setitimer(ITIMER_REAL, &often, NULL);
	for (int i = 0; i < THREADS; i++)
		if (pthread_create(&threads[i], NULL, emit_routes, page + page_size))
			return EXIT_FAILURE;

	/* So that the signals interrupt the threads that emit. */
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	pthread_sigmask(SIG_BLOCK, &alarm, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	printf("%d %d %ld\n", LONGEST_ROUTE, THREADS * ROUNDS_PER_ROUTE, (long)signal_count);
	return EXIT_SUCCESS;
}

static __attribute__((noinline, used)) void labelled(const char *text)
{
	__asm__ volatile("" : : "r"(text));
}

/* Its string is in a page that nothing has touched. */
static int route(void)
{
	static const struct {
		char before[1 << 19];
		char text[1 << 19];
	} untouched = { .text = "far" };
	void (*volatile call)(const char *) = labelled;

#ifndef FOR_LAST_RELEASE
	if (tally_set_label("route", "/pay"))
		return EXIT_FAILURE;
#endif
	call(untouched.text);
	syscall(SYS_splice, -7, 1L, -8, 2L, 3L, 4);
	return EXIT_SUCCESS;
}

/* libc's reallocarray() returns by itself if the size is too large, and else jumps to its PLT. */
static int allocate(void)
{
	void *(*volatile call)(void *, size_t, size_t) = reallocarray;
	long (*volatile convert)(const char *) = atol;

	for (int i = 0; i < 5; i++) {
		free(call(NULL, i < 2 ? SIZE_MAX : 1, 4242));
		if (convert("4242") != strtol("4242", NULL, 10))
			return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "serve") == 0)
		return serve();
	if (argc == 2 && strcmp(argv[1], "contend") == 0)
		return contend();
	if (argc == 2 && strcmp(argv[1], "route") == 0)
		return route();
	if (argc == 2 && strcmp(argv[1], "allocate") == 0)
		return allocate();
	if (argc != 3 || strcmp(argv[1], "work") != 0)
		return EXIT_FAILURE;
	work((int)strtol(argv[2], NULL, 10));
	return EXIT_SUCCESS;
}
