/* Preloaded into the daemons: a libelf that is too old, and a tracefs that lists nothing. */
#include <stddef.h>

unsigned int elf_version(unsigned int wanted);
char **tracefs_event_systems(const char *directory);

unsigned int elf_version(unsigned int wanted)
{
	(void)wanted;
	return 0; /* EV_NONE */
}

char **tracefs_event_systems(const char *directory)
{
	(void)directory;
	return NULL;
}
