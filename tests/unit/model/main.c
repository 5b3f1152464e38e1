#include <stdlib.h>

#include "tests/unit/model/fixture.h"

int main(void)
{
	Suite *suite = suite_create("model");

	suite_add_tcase(suite, contracts_case());
	suite_add_tcase(suite, metrics_case());
	suite_add_tcase(suite, plans_case());
	suite_add_tcase(suite, samples_case());
	suite_add_tcase(suite, sites_case());

	SRunner *runner = srunner_create(suite);

	srunner_run_all(runner, CK_ENV);

	int failed = srunner_ntests_failed(runner);

	srunner_free(runner);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
