#include "sessiond/model/name.h"

#include <string.h>

#include "proto/fixed-limits.h"

int name_check(const char *what, const char *name, struct refusal *refusal)
{
	size_t length = strlen(name);

	if (!length)
		return refuse(refusal, REFUSAL_INVALID, "the %s name is empty", what);
	if (length > LIMIT_NAME_LENGTH)
		return refuse(refusal, REFUSAL_LIMIT, "the %s name has %zu bytes; the limit is %d",
			      what, length, LIMIT_NAME_LENGTH);
	for (const char *byte = name; *byte; byte++)
		if ((unsigned char)*byte < ' ' || *byte == 0x7f)
			return refuse(refusal, REFUSAL_INVALID,
				      "the %s name has a control character (0x%02x)", what, *byte);
	return 0;
}
