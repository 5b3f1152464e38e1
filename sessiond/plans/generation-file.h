/*
 * The generation file is how applications learn that their plans are out of date. Each maps one
 * page of it, and attaches again when the number there changes. This is the side that writes;
 * proto/generation.h has the layout.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>
#include <uv.h>

#include "sessiond/model/user.h"

struct generation_file {
	uv_fs_event_t watch;
	int read_only_fd; /* what applications get */
	char *pages;
	size_t page_size;
	uint64_t last;

	/* Called once it has been unlinked: nobody could find this daemon any more. */
	void (*unlinked)(struct generation_file *file);
};

/*
 * Opens the file in place, or makes it. Everybody gets a new generation, unless @may_resume and the
 * last daemon left the file open.
 */
int generation_file_open(struct generation_file *file, uv_loop_t *loop, const char *path,
			 bool may_resume, void (*unlinked)(struct generation_file *file));

/*
 * The first tells applications that no daemon serves them; the second lets them count on until the
 * next one. Neither does anything to a zeroed one.
 */
void generation_file_close(struct generation_file *file);
void generation_file_leave(struct generation_file *file);

/* Every event that begins after this, in a process that @realm counts, sees the change. */
void generation_file_advance(struct generation_file *file, realm_t realm);

uint32_t generation_page_of(uid_t uid);
uint64_t generation_file_current(const struct generation_file *file, uid_t uid);
