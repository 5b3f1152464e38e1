/* Why the kernel cannot count something, in words for the user: the cause, and the remedy. */
#pragma once

struct fault {
	char message[1024];
};

/* These return @err, a negative errno value. */
int fault_set(struct fault *fault, int err, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* For a call that failed. @doing is as in "cannot @doing". */
int fault_from_call(struct fault *fault, int err, const char *doing);

/* Puts "@subject: " before the message. */
void fault_name(struct fault *fault, const char *subject);
