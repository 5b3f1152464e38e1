#include "kernel/catalogue/trace-format.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <tracefs.h>

#include "base/scoped.h"
#include "kernel/catalogue/tracefs-root.h"

static enum catalogue_status fail_to_open(struct selection *selection, int number)
{
	if (number == EPERM || number == EACCES)
		return selection_fail(
			selection, CATALOGUE_FORBIDDEN,
			"tracefs, which describes the kernel's events, is closed to "
			"this user; run as root or with CAP_SYS_ADMIN, or mount it on "
			"/sys/kernel/tracing and let the user read it");
	if (number == ENODEV)
		return selection_fail(selection, CATALOGUE_LOAD_FAILED,
				      "this kernel has no tracefs; it needs CONFIG_FTRACE");
	return selection_fail(selection, CATALOGUE_LOAD_FAILED,
			      "cannot open tracefs: %s; mount it on /sys/kernel/tracing",
			      strerror(number));
}

enum catalogue_status trace_formats_open(struct selection *selection)
{
	struct catalogue *catalogue = selection->catalogue;

	if (catalogue->tracefs)
		return CATALOGUE_OK;

	AUTO_CLOSE int root = tracefs_root_open();

	if (root < 0)
		return fail_to_open(selection, -root);

	/*
	 * libtracefs always gets this path: left to find tracefs, it would mount it for everyone.
	 */
	snprintf(catalogue->tracefs_path, sizeof(catalogue->tracefs_path), "/proc/self/fd/%d",
		 root);
	catalogue->tracefs = tracefs_instance_alloc(catalogue->tracefs_path, NULL);
	if (!catalogue->tracefs)
		return selection_fail(selection, CATALOGUE_LOAD_FAILED,
				      "cannot read tracefs through /proc, which has to be mounted");
	catalogue->tracefs_root = take_fd(&root);
	return CATALOGUE_OK;
}

void trace_formats_close(struct catalogue *catalogue)
{
	if (!catalogue->tracefs)
		return;
	tracefs_instance_free(catalogue->tracefs);
	close(catalogue->tracefs_root);
}

/* How a record is printed takes most of the time to parse, and is of no use for counting. */
static void drop_print_format(char *text)
{
	static const char start[] = "\nprint fmt: \"";
	char *found = strstr(text, start);

	if (found && found[strlen(start)])
		memcpy(found + strlen(start), "\"", 2);
}

static void parse(struct trace_format *format, const char *text, const char *provider)
{
	/* libtraceevent's parser keeps its place in variables of its own. */
	static pthread_mutex_t parser_lock = PTHREAD_MUTEX_INITIALIZER;

	tep_set_long_size(format->parser, sizeof(long));
	pthread_mutex_lock(&parser_lock);
	if (tep_parse_format(format->parser, &format->event, text, strlen(text), provider))
		format->event = NULL;
	pthread_mutex_unlock(&parser_lock);
}

enum catalogue_status trace_format_read(struct selection *selection, const char *provider,
					const char *name, struct trace_format *format)
{
	errno = 0;

	AUTO_FREE char *text = tracefs_event_file_read(selection->catalogue->tracefs, provider,
						       name, "format", NULL);

	if (!text && errno == ENOENT)
		return CATALOGUE_OK;
	if (!text)
		return selection_fail(selection,
				      errno == EACCES ? CATALOGUE_FORBIDDEN : CATALOGUE_LOAD_FAILED,
				      "cannot read the format of %s:%s in tracefs: %s", provider,
				      name, errno ? strerror(errno) : "it is empty");
	format->parser = tep_alloc();
	if (!format->parser)
		return CATALOGUE_NO_MEMORY;
	drop_print_format(text);
	parse(format, text, provider);
	if (!format->event)
		return selection_fail(selection, CATALOGUE_LOAD_FAILED,
				      "libtraceevent cannot parse the format of %s:%s", provider,
				      name);
	return CATALOGUE_OK;
}

void trace_format_release(struct trace_format *format)
{
	if (format->parser)
		tep_free(format->parser);
}
