#include <stdlib.h>

#include "tests/unit/consumer/suites.h"

int main(void)
{
	SRunner *runner = srunner_create(segment_suite());

	srunner_add_suite(runner, rereading_suite());
	srunner_add_suite(runner, statistics_suite());
	srunner_add_suite(runner, rotation_suite());
	srunner_add_suite(runner, sum_suite());
	srunner_add_suite(runner, registry_suite());
	srunner_add_suite(runner, daemon_suite());
	srunner_run_all(runner, CK_ENV);
	int failed = srunner_ntests_failed(runner);

	srunner_free(runner);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
