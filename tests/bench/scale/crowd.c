/*
 * crowd PROCESSES WAVE KEYS: that many processes start, WAVE of them at once. Each emits crowd:key
 * for every number below KEYS and crowd:ping once, and then sleeps. It prints a line when all have
 * counted, and all end with its standard input.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tally/event.h>

enum {
	READER,
	WRITER
};

static void wait_for_end(int fd)
{
	char byte;

	while (read(fd, &byte, 1) > 0)
		;
}

static void member(const int gate[2], const int counted[2], long keys)
{
	close(gate[WRITER]);
	wait_for_end(gate[READER]);
	for (long key = 0; key < keys; key++)
		TALLY_EVENT(crowd, key, TALLY_INT(number, key));
	TALLY_EVENT(crowd, ping);
	close(counted[WRITER]);
	wait_for_end(STDIN_FILENO);
	_exit(0);
}

static void start_wave(long processes, long keys)
{
	int gate[2];
	int counted[2];

	if (pipe(gate) < 0 || pipe(counted) < 0)
		err(1, "pipe");
	for (; processes > 0; processes--) {
		pid_t child = fork();

		if (child < 0)
			err(1, "fork");
		if (child == 0)
			member(gate, counted, keys);
	}
	close(gate[WRITER]);
	close(counted[WRITER]);
	wait_for_end(counted[READER]);
	close(gate[READER]);
	close(counted[READER]);
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: crowd PROCESSES WAVE KEYS");

	long wave = strtol(argv[2], NULL, 10);

	for (long left = strtol(argv[1], NULL, 10); left > 0 && wave > 0; left -= wave)
		start_wave(left < wave ? left : wave, strtol(argv[3], NULL, 10));
	puts("counted");
	fflush(stdout);
	while (wait(NULL) > 0)
		;
	return 0;
}
