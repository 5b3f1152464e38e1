#include "tests/system/programs/plugin.h"

#include <tally/event.h>

__attribute__((constructor)) static void load(void)
{
	TALLY_EVENT(plugin, load);
}

__attribute__((destructor)) static void unload(void)
{
	TALLY_EVENT(plugin, unload);
}

void plugin_work(void)
{
	TALLY_EVENT(plugin, work);
}
