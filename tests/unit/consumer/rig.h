/*
 * Real applications that count in one segment of layout 2, and the consumer's source of it. The
 * test plays sessiond: it gives the applications their rules, rotates, and keeps what closed areas
 * held.
 */
#pragma once

#include <stdatomic.h>
#include <stdio.h>

#include "consumerd/source/segment-source.h"
#include "proto/attach.pb-c.h"
#include "proto/cells.h"
#include "tests/unit/consumer/writer.h"

/* A step of the one site. Its fields are those of writer.h. */
struct rig_rule {
	const char *writer; /* the name of those that have it; NULL for all */
	const char *name;
	bool has_label;
	int operand; /* 0 to count events */
	bool is_histogram;
	bool is_gauge;
	Attach__Statistic statistic;
	size_t bound_count;
	int64_t *bounds;
	double *real_bounds;
};

struct writer {
	pid_t pid;
	FILE *commands;
	FILE *answers;
	uint64_t token; /* once it has attached */
};

extern struct rig {
	struct segment_layout layout;
	int fd;
	uint8_t *memory;
	struct source *source;
	struct read_options options; /* for each reading */
	Consumer__Reading reading;   /* the latest */
	atomic_int ask_count;
	const char *known_series; /* goes into the filter when a writer asks */
} rig;

/* @rules end with one that has no name. */
void rig_start(const struct rig_rule *rules, uint32_t max_key_count, enum segment_format format);
void rig_stop(void);

struct writer *writer_start(const char *name, bool has_rseq);
uint64_t writer_do(struct writer *writer, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
void writer_end(struct writer *writer, int signal); /* 0 lets it exit */

void rig_read(void);
void rig_reclaim(uint64_t first_epoch, uint64_t epoch);

/* Reads; wipes the closed area if that is quiet; and opens the next epoch if it can. */
bool rig_try_to_rotate(void);

/*
 * What the wiped areas and the latest reading have under a name. That is a key, with "!" in place
 * of its labels for an overflow record; and then nothing for the events, " sum", " LOWEST..HIGHEST"
 * for a bucket, or " #" and a detail's number. A slot below the records' is "slot N".
 */
long double rig_value(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* In pages. */
size_t rig_resident(void);

#define assert_value(expected, ...) ck_assert_ldouble_eq(rig_value(__VA_ARGS__), expected)
#define RULES(...) ((const struct rig_rule[]){ __VA_ARGS__, { 0 } })
