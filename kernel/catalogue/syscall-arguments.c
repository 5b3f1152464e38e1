#include "kernel/catalogue/syscall-arguments.h"

#include <stdio.h>
#include <string.h>

#include "base/scoped.h"
#include "kernel/catalogue/kernel-types.h"
#include "kernel/catalogue/registers.h"
#include "kernel/catalogue/trace-format.h"

struct signature {
	size_t count;
	const char *names[ARGUMENT_REGISTERS]; /* NULL for one whose type is not known */
	struct integer_type types[ARGUMENT_REGISTERS];
	bool is_string[ARGUMENT_REGISTERS];
};

/* tracefs goes by the kernel's functions, of which a few are not named as their calls are. */
static const char *function_of(const char *call)
{
	static const char *const renamed[][2] = {
		{ "stat", "newstat" },     { "stat64", "newstat" },       { "lstat", "newlstat" },
		{ "lstat64", "newlstat" }, { "fstat", "newfstat" },       { "fstat64", "newfstat" },
		{ "uname", "newuname" },   { "fstatat64", "newfstatat" }, { "umount2", "umount" },
		{ "fcntl64", "fcntl" },    { "sendfile", "sendfile64" },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(renamed); i++)
		if (strcmp(call, renamed[i][0]) == 0)
			return renamed[i][1];
	return call;
}

/* Whether @word is one of @words, each of which has a space on both sides. */
static bool is_among(const char *word, const char *words)
{
	size_t length = strlen(word);

	for (const char *at = words; length && (at = strstr(at + 1, word));)
		if (at[-1] == ' ' && at[length] == ' ')
			return true;
	return false;
}

/* Other pointers to char are buffers, which have no end or are yet to be filled. */
static bool is_string(const char *call, const struct tep_format_field *field)
{
	if (strcmp(field->type, "const char *") == 0)
		return !is_among(field->name, " buf u_msg_ptr _callout_info ");
	return strcmp(field->type, "char *") == 0 &&
	       (is_among(call, " mount umount2 ") || strcmp(field->name, "filename") == 0);
}

static void read_signature(const struct kernel_types *types, const char *call,
			   const struct tep_event *format, struct signature *signature)
{
	for (struct tep_format_field *field = format->format.fields;
	     field && signature->count < ARGUMENT_REGISTERS; field = field->next) {
		if (strcmp(field->name, "__syscall_nr") == 0 || field->flags & TEP_FIELD_IS_DYNAMIC)
			continue;

		size_t i = signature->count++;

		if (kernel_types_find(types, field->type, &signature->types[i]))
			signature->names[i] = field->name;
		signature->is_string[i] = is_string(call, field);
	}
}

/* The signature is the native call's. A 32-bit one splits a 64-bit value over two registers. */
static bool fits_compat(const char *call, const struct signature *signature)
{
	for (size_t i = 0; i < signature->count; i++)
		if (!signature->names[i] ||
		    (signature->types[i].size > sizeof(int32_t) && !signature->types[i].is_long))
			return false;
	return !is_among(call, " clone mmap select umount ");
}

static struct recipe recipe_of(enum syscall_abi abi, unsigned int position,
			       struct integer_type type)
{
	return (struct recipe){
		.type = RECIPE_REGISTER,
		.size = type.is_long && abi == SYSCALL_ABI_COMPAT ? sizeof(int32_t) : type.size,
		.is_signed = type.is_signed,
		.base = register_of_syscall_argument(abi, position),
		.index = NO_REGISTER,
	};
}

static enum catalogue_status add_numbered(struct kernel_event *event)
{
	struct integer_type type = { sizeof(long), .is_signed = true, .is_long = true };

	for (unsigned int i = 0; i < ARGUMENT_REGISTERS; i++)
		if (!kernel_event_add_argument(event, i, recipe_of(event->syscall.abi, i, type)))
			return CATALOGUE_NO_MEMORY;
	return CATALOGUE_OK;
}

static enum catalogue_status add_named(struct kernel_event *event,
				       const struct signature *signature)
{
	for (unsigned int i = 0; i < signature->count; i++) {
		struct recipe recipe = recipe_of(event->syscall.abi, i, signature->types[i]);

		if (signature->is_string[i])
			recipe.type = RECIPE_USER_STRING;
		if (signature->names[i] &&
		    !kernel_event_add_field(event, signature->names[i], recipe))
			return CATALOGUE_NO_MEMORY;
	}
	return CATALOGUE_OK;
}

static enum catalogue_status read_format(struct selection *selection, const char *call,
					 struct trace_format *format)
{
	struct catalogue *catalogue = selection->catalogue;
	enum catalogue_status status = trace_formats_open(selection);
	char tracepoint[64];

	if (status)
		return status;
	if (!catalogue->types)
		catalogue->types = kernel_types_load();
	if (!catalogue->types)
		return CATALOGUE_NO_MEMORY;
	snprintf(tracepoint, sizeof(tracepoint), "sys_enter_%s", function_of(call));
	return trace_format_read(selection, "syscalls", tracepoint, format);
}

/* These replace the registers, so that what is in them at the exit is no argument. */
static bool loses_arguments(const struct kernel_event *event, const char *call)
{
	return event->type == KERNEL_EVENT_SYSCALL_EXIT &&
	       is_among(call, " execve execveat sigreturn rt_sigreturn ");
}

enum catalogue_status syscall_add_arguments(struct selection *selection, struct kernel_event *event,
					    const char *name)
{
	AUTO_TRACE_FORMAT format = { 0 };
	struct signature signature = { 0 };

	if (register_of_syscall_argument(event->syscall.abi, 0) == NO_REGISTER ||
	    (name && loses_arguments(event, name)))
		return CATALOGUE_OK;

	enum catalogue_status status = name ? read_format(selection, name, &format) : CATALOGUE_OK;

	if (status)
		return status;
	if (!format.event)
		return add_numbered(event);
	read_signature(selection->catalogue->types, name, format.event, &signature);
	if (event->syscall.abi == SYSCALL_ABI_COMPAT && !fits_compat(name, &signature))
		return add_numbered(event);
	return add_named(event, &signature);
}
