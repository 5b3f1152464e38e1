#include "rules/field.h"

#include <string.h>

#include "base/nearest.h"

bool context_field_find(const char *name, unsigned int count, enum context_field *field)
{
	for (*field = 0; *field < count; (*field)++)
		if (strcmp(name, context_field_name(*field)) == 0)
			return true;
	return false;
}

const char *context_field_nearest(const char *name, unsigned int count)
{
	struct nearest nearest = { .wanted = name };

	for (enum context_field field = 0; field < count; field++)
		nearest_offer(&nearest, context_field_name(field));
	return nearest.best;
}

bool field_name_is_valid(const char *name)
{
	static const char allowed[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

	return *name && (*name < '0' || *name > '9') && !name[strspn(name, allowed)];
}

const char *field_label(const char *name)
{
	return *name == '$' ? name + strlen(CONTEXT_PREFIX) : name;
}
