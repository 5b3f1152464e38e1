#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/api/fixture.h"

static TCase *cases[2];

void register_test(enum setting setting, const TTest *test)
{
	if (!cases[setting]) {
		cases[setting] = tcase_create(setting == WITH_DAEMON ? "daemon" : "local");
		tcase_add_checked_fixture(cases[setting],
					  setting == WITH_DAEMON ? set_up_daemon : set_up_folder,
					  tear_down);
		/* That is for one wait, and a test may wait for a thousand forks under ASan. */
		tcase_set_timeout(cases[setting], TEST_TIMEOUT_SECONDS);
	}
	tcase_add_test(cases[setting], test);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status;
	(void)type;
	(void)walk;
	return remove(path);
}

static bool kill_children(void)
{
	FILE *children = fopen("/proc/thread-self/children", "re");
	char pid[16];

	if (!children)
		return false;
	while (fscanf(children, "%15s", pid) == 1)
		kill((pid_t)strtol(pid, NULL, 10), SIGKILL);
	fclose(children);
	return true;
}

/*
 * Check kills a failed test's daemon, whose consumer waits for the next. It would keep our output
 * open, and meson waiting for the end of that. Each that dies may leave us more.
 */
static void kill_orphans(void)
{
	while (kill_children() && wait(NULL) > 0)
		continue;
}

int main(void)
{
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	snprintf(fixture.root, sizeof(fixture.root), "%s/tally-api-XXXXXX",
		 getenv("TMPDIR") ?: "/tmp");
	if (!mkdtemp(fixture.root)) {
		perror(fixture.root);
		return EXIT_FAILURE;
	}
	Suite *suite = suite_create("api");

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		suite_add_tcase(suite, cases[i]);
	SRunner *runner = srunner_create(suite);

	/* A process attaches to one daemon, and the tests emit events. */
	srunner_set_fork_status(runner, CK_FORK);
	srunner_run_all(runner, CK_ENV);

	int failures = srunner_ntests_failed(runner);

	srunner_free(runner);
	kill_orphans();
	nftw(fixture.root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
