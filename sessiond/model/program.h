/*
 * A program is a set of sites, the places in an application's code that emit events, as one user
 * runs them. Its processes share it, and so its plan. The latest programs are remembered after
 * their last process, to explain a mistyped name and to serve the next run.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <urcu/list.h>

#include "base/arena.h"
#include "proto/feature-bits.h"
#include "rules/field.h"
#include "rules/match.h"
#include "sessiond/model/gauge-state.h"
#include "sessiond/model/quota.h"
#include "sessiond/model/site-index.h"

/* A metric whose labels or filter read context fields. */
struct context_use {
	uint32_t contexts; /* as bits */
	uint32_t segment;
	uint64_t metric_id;
};

/* What a program's processes have to do under one generation of the rules. */
struct program_plan {
	bool is_too_much_work;
	bool has_pairs;

	/*
	 * Of the rules that it was made from, or tried with: the administrators', and its user's.
	 */
	uint64_t shared_version;
	uint64_t own_version;
	bool was_tried;

	struct receipt receipt;
	uint8_t *bytes; /* NULL if it could not be made */
	size_t size;
	bool reads_cgroup;
	struct context_use *context_uses;
	size_t context_use_count;

	/* In the order in which it numbers the segments. They last until the rules change. */
	struct channel **channels;
	size_t channel_count;
	size_t ordinary_count; /* the others come again, for gauge groups */

	struct gauge_feed *gauges; /* ascending */
	size_t gauge_count;
	struct arena arena;
};

struct program {
	/* Its identity. */
	uid_t uid;
	unsigned int word_size;
	uint64_t features;          /* those of its libtally that both daemons can serve */
	const uint8_t *description; /* as in proto/site.h */
	size_t description_size;
	const uint64_t *scopes; /* that its processes lie in; see scope.h */
	size_t scope_count;

	struct registry *registry;
	struct cds_list_head link;
	struct cds_list_head unused_link;
	struct account *account;
	struct receipt receipt;
	struct receipt memory_receipt;
	struct receipt journal_receipt; /* while it is used */

	/* It only serves to note what a rejected process has missed. */
	bool is_over_quota;

	struct site *sites;
	size_t site_count;
	bool declares_metrics;
	uint64_t tree;        /* see tree.h; or 0 */
	uint64_t tree_secret; /* or 0 */
	struct site_index *site_index;
	size_t user_count;
	size_t process_count;   /* among its users */
	uint64_t journal_id;    /* or 0; it is void once the journal has been rewritten */
	uint64_t stranded_file; /* its ID, or 0 */
	struct program_plan plan;
	struct arena arena;
};

static inline bool program_has_two_areas(const struct program *program)
{
	return program->features & ATTACH_FEATURE_TWO_AREAS;
}

/* Finds or makes the program with the identity of @like; -EBADMSG for a bad description. */
int program_get(struct registry *registry, const struct program *like, struct program **program);
void program_put(struct program *program);
void program_drop_plan(struct program *program);

/* Forgets unused programs until @count more, of @bytes, fit; or there are none left. */
void programs_make_room(struct account *account, uint64_t count, uint64_t bytes);

void program_free(struct program *program);
int program_compare(const void *left, const void *right);
