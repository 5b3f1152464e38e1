/*
 * An application that outlasts upgrades, which test_upgrade.py builds against a release. Each line
 * of stdin is "COUNT SIZE TEXT", for that many events, and is answered with "done".
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tally/event.h>

int main(void)
{
	char line[256];

	while (fgets(line, sizeof(line), stdin)) {
		char *text;
		unsigned long count = strtoul(line, &text, 10);
		unsigned long size = strtoul(text, &text, 10);

		text += strspn(text, " ");
		text[strcspn(text, "\n")] = '\0';
		for (; count > 0; count--)
			TALLY_EVENT(app, request, TALLY_UINT(size, size), TALLY_STR(text, text));
		puts("done");
		fflush(stdout);
	}
	return 0;
}
