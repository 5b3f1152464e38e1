/* To be made setuid. Emits app:ping, and prints whether it runs in secure mode and as whom. */
#include <errno.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <tally/event.h>
#include <unistd.h>

int main(void)
{
	/* The environment cannot lengthen its wait, so a slow daemon takes more tries. */
	while (tally_attach() == -ETIMEDOUT)
		continue;
	TALLY_EVENT(app, ping);
	printf("%lu %u %u\n", getauxval(AT_SECURE), getuid(), geteuid());
	fflush(stdout);
	/* A sanitizer's check for leaks would have to trace this process, and may not. */
	_exit(0);
}
