#include <tally/names.h>

#include "base/nearest.h"
#include "rules/pattern.h"

bool tally_glob_matches(const char *glob, const char *text)
{
	return glob && text && pattern_matches(glob, text);
}

size_t tally_name_distance(const char *typed, const char *name)
{
	struct nearest nearest = { .wanted = typed };

	if (!typed || !name)
		return SIZE_MAX;
	nearest_offer(&nearest, name);
	return nearest.distance;
}
