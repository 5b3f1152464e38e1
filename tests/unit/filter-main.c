#include "tests/patience.h"
#include "tests/unit/filter-fixture.h"

int main(void)
{
	Suite *suite = suite_create("filter");
	TCase *tests = tcase_create("filter");

	tcase_set_timeout(tests, TEST_TIMEOUT_SECONDS);
	add_language_tests(tests);
	add_error_tests(tests);
	add_verifier_tests(tests);
	add_binding_tests(tests);
	add_memory_tests(tests);
	add_property_tests(tests);
	suite_add_tcase(suite, tests);

	SRunner *runner = srunner_create(suite);

	srunner_run_all(runner, CK_ENV);

	int failures = srunner_ntests_failed(runner);

	srunner_free(runner);
	return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
