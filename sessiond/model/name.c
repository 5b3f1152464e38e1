#include "sessiond/model/name.h"

#include <stdio.h>

int refuse_fault(struct refusal *refusal, const struct fault *fault)
{
	static const enum refusal_reason reasons[] = {
		[FAULT_INVALID] = REFUSAL_INVALID,
		[FAULT_LIMIT] = REFUSAL_LIMIT,
		[FAULT_KEY_TEMPLATE] = REFUSAL_INVALID,
		[FAULT_UNKNOWN] = REFUSAL_UNSUPPORTED,
	};

	return refuse(refusal, reasons[fault->kind], "%s", fault->message);
}

int name_check(const char *what, const char *name, struct refusal *refusal)
{
	struct fault fault;
	char subject[32];

	snprintf(subject, sizeof(subject), "%s name", what);
	return printable_check(subject, name, LIMIT_NAME_LENGTH, &fault)
		       ? refuse_fault(refusal, &fault)
		       : 0;
}

int key_check(const char *key, struct refusal *refusal)
{
	struct fault fault;

	return text_check("key", key, LIMIT_KEY_LENGTH, &fault) ? refuse_fault(refusal, &fault) : 0;
}
