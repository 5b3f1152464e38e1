/* A program linked with plugin.c, with an event at each stage of its life. */
#include <stdlib.h>

#include <tally/event.h>

#include "tests/system/programs/plugin.h"

__attribute__((constructor)) static void construct(void)
{
	TALLY_EVENT(program, constructor);
}

__attribute__((destructor)) static void destruct(void)
{
	TALLY_EVENT(program, destructor);
}

static void at_exit(void)
{
	TALLY_EVENT(program, atexit);
}

int main(int argc, char **argv)
{
	TALLY_EVENT(program, main, TALLY_INT(argc, argc), TALLY_STR(name, argv[0]));
	plugin_work();
	plugin_work();
	return atexit(at_exit);
}
