/* requests [COUNT ROUTE LATENCY]...: emits them, says "done", and lives until its input ends. */
#include <stdio.h>
#include <stdlib.h>

#include <tally/event.h>

int main(int argc, char **argv)
{
	/* Fields whose names mean something else in Prometheus. */
	TALLY_EVENT(app, clash, TALLY_INT(le, 1), TALLY_INT(session, 2), TALLY_INT(__name__, 3),
		    TALLY_INT(field_le, 4));
	for (int i = 1; i + 2 < argc; i += 3) {
		for (long left = strtol(argv[i], NULL, 10); left > 0; left--)
			TALLY_EVENT(http, request, TALLY_STR(route, argv[i + 1]),
				    TALLY_INT(latency, strtol(argv[i + 2], NULL, 10)));
	}
	puts("done");
	fflush(stdout);
	while (getchar() != EOF)
		continue;
	return 0;
}
