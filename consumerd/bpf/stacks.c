#include "consumerd/bpf/stacks.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "consumerd/bpf/kernel.h"
#include "consumerd/frames/stack-text.h"

#define SEEN_SIZE (SEEN_PAIRS * sizeof(uint64_t[2]))

/* A channel is read every second, and may be filled within one, by stacks of the greatest depth. */
#define RING_BYTES_PER_KEY 1024
#define LEAST_RING_SIZE (8U << 20)
#define MOST_RING_SIZE (32U << 20)
#define FILE_RING_SIZE (1U << 20)

/* The log's, and then those that are there only while programs need them. */
#define STACK_DESCRIPTORS 5

#define SWEEP_INTERVAL (UINT64_C(20) * NS_PER_S)

/* A log that has grown by this much, and has doubled, is swept sooner. */
#define SWEEP_GROWTH (8U << 20)

/* Of the stacks of events that may still be waiting for their ends. */
#define HELD_BYTES (8U << 20)

struct stacks *stacks_new(void)
{
	struct stacks *stacks = malloc(sizeof(*stacks));

	if (stacks)
		*stacks = (struct stacks){ .log.fd = -1,
					   .seen_map = -1,
					   .scratch_map = -1,
					   .stack_ring.map = -1,
					   .file_ring.map = -1 };
	return stacks;
}

static void release_maps(struct stacks *stacks)
{
	file_opener_stop(TAKE(stacks->opener));
	kernel_symbols_free(TAKE(stacks->kernel_symbols));
	ring_release(&stacks->stack_ring);
	ring_release(&stacks->file_ring);
	if (stacks->seen)
		munmap(TAKE(stacks->seen), SEEN_SIZE);
	auto_close(&stacks->seen_map);
	auto_close(&stacks->scratch_map);
	stacks->seen_map = stacks->scratch_map = -1;
	mapped_files_release(&stacks->files);
}

void stacks_free(struct stacks *stacks)
{
	if (!stacks)
		return;
	release_maps(stacks);
	name_log_release(&stacks->log);
	free(stacks);
}

static void forget_seen(struct stacks *stacks)
{
	for (size_t i = 0; stacks->seen && i < SEEN_SIZE / sizeof(*stacks->seen); i++)
		__atomic_store_n(&stacks->seen[i], 0, __ATOMIC_RELAXED);
	stacks->swept_at = clock_now(CLOCK_MONOTONIC);
	stacks->swept_size = name_log_size(&stacks->log);
}

/* Makes those that the caller has not put in. */
static int open_maps(struct stacks *stacks, uint32_t ring_size)
{
	if (stacks->seen_map < 0) {
		stacks->seen_map = map_new_shared("tally_seen", SEEN_SIZE, 1);
		stacks->scratch_map =
			map_new_array(BPF_MAP_TYPE_PERCPU_ARRAY, "tally_frames",
				      sizeof(struct stack_scratch), STACK_SCRATCHES_PER_CPU);
	}

	int err = MIN(MIN(stacks->seen_map, stacks->scratch_map), 0)
			  ?: ring_open(&stacks->stack_ring, "tally_stacks", ring_size)
			  ?: ring_open(&stacks->file_ring, "tally_files", FILE_RING_SIZE);

	if (err)
		return err;
	if (!(stacks->seen = map_memory(stacks->seen_map, SEEN_SIZE)) ||
	    !(stacks->kernel_symbols = kernel_symbols_new()) ||
	    !(stacks->opener = file_opener_start(&stacks->file_ring)))
		return -errno;
	forget_seen(stacks);
	return 0;
}

int stacks_start(struct stacks *stacks, uint32_t key_count)
{
	uint32_t ring_size = LEAST_RING_SIZE;
	int err = stacks->log.memory ? 0 : name_log_open(&stacks->log);

	if (err)
		name_log_release(&stacks->log);
	if (err || stacks->opener)
		return err;
	while (ring_size < MOST_RING_SIZE && ring_size / RING_BYTES_PER_KEY < key_count)
		ring_size *= 2;
	err = open_maps(stacks, ring_size);
	if (err)
		release_maps(stacks);
	return err;
}

/* A program that has just been replaced may still be sending one. */
void stacks_stop(struct stacks *stacks)
{
	if (!stacks->opener || outwait_programs())
		return;
	stacks_receive(stacks);
	release_maps(stacks);
}

size_t stacks_count_descriptors(const struct stacks *stacks)
{
	return stacks->seen_map >= 0 ? STACK_DESCRIPTORS : stacks->log.fd >= 0;
}

void stacks_lend(const struct stacks *stacks, int *fds)
{
	const int all[STACK_DESCRIPTORS] = { stacks->log.fd, stacks->seen_map, stacks->scratch_map,
					     stacks->stack_ring.map, stacks->file_ring.map };

	memcpy(fds, all, stacks_count_descriptors(stacks) * sizeof(*fds));
}

int stacks_adopt(struct stacks *stacks, int *fds, size_t count)
{
	if (!count)
		return 0;
	stacks->log.fd = take_fd(fds++);

	int err = name_log_open(&stacks->log);

	if (err || count < STACK_DESCRIPTORS)
		return err;
	stacks->seen_map = take_fd(fds++);
	stacks->scratch_map = take_fd(fds++);
	stacks->stack_ring.map = take_fd(fds++);
	stacks->file_ring.map = take_fd(fds);
	return open_maps(stacks, 0);
}

/* So that the next program to meet it sends it again. */
static void unsee(struct stacks *stacks, uint64_t id)
{
	uint64_t *pair = &stacks->seen[id / 2 % SEEN_PAIRS * 2];

	for (size_t i = 0; i < 2; i++)
		__atomic_compare_exchange_n(&pair[i], &(uint64_t){ id }, 0, false, __ATOMIC_RELAXED,
					    __ATOMIC_RELAXED);
}

/* A file that could not be opened may be reached through the next process that has it. */
static void receive_files(struct stacks *stacks)
{
	struct opened_files opened = file_opener_take(stacks->opener);

	array_for_each (file, &opened) {
		if (!mapped_files_add(&stacks->files, &stacks->log, file->message, file->size,
				      TAKE(file->functions)))
			unsee(stacks, file->message->id);
		ring_free(&stacks->file_ring, file->end);
	}
	if (opened.count)
		file_opener_set_known(stacks->opener, &stacks->files);
	opened_files_release(&opened);
}

static const char *name_kernel_frame(void *symbols, uint64_t address)
{
	return kernel_symbols_find(symbols, address);
}

static void receive_stack(struct stacks *stacks, const struct stack_message *message,
			  size_t word_count)
{
	struct frame_names names = { &stacks->files, &stacks->log, name_kernel_frame,
				     stacks->kernel_symbols };
	struct log_entry *known = name_log_find(&stacks->log, message->id);
	char room[LIMIT_STACK_LENGTH + 1];

	if (known) {
		known->is_used = true;
		return;
	}

	const char *text = stack_spell(&names, message, word_count, room);

	if (name_log_put(&stacks->log, message->id, text, strlen(text) + 1,
			 !(message->flags & STACK_IS_SAMPLED)))
		unsee(stacks, message->id);
}

/* A program sends a stack's files before the stack. */
void stacks_receive(struct stacks *stacks)
{
	const size_t head_size = offsetof(struct stack_message, words);
	const struct stack_message *message;
	size_t size;

	if (!stacks->opener)
		return;

	uint64_t end = ring_end(&stacks->stack_ring);

	receive_files(stacks);
	while ((message = ring_read(&stacks->stack_ring, end, &size))) {
		if (size >= head_size && size <= sizeof(*message))
			receive_stack(stacks, message, (size - head_size) / sizeof(uint64_t));
		ring_free(&stacks->stack_ring, stacks->stack_ring.next);
	}
}

const char *stacks_name(struct stacks *stacks, uint64_t id)
{
	if (id != STACK_NO_ROOM && !name_log_find(&stacks->log, id))
		stacks_receive(stacks);

	const struct log_entry *entry = name_log_find(&stacks->log, id);
	const char *text = entry ? name_log_bytes(&stacks->log, entry) : NULL;

	return text && entry->size && entry->size <= LIMIT_STACK_LENGTH + 1 &&
			       !text[entry->size - 1]
		       ? text
		       : NULL;
}

/* A program that found an ID in the table before the last sweep has had a second to count it. */
bool stacks_sweep_is_due(const struct stacks *stacks)
{
	uint64_t size = name_log_size(&stacks->log);
	uint64_t interval = !stacks->opener || size > 2 * stacks->swept_size + SWEEP_GROWTH
				    ? NS_PER_S
				    : SWEEP_INTERVAL;

	return size && clock_now(CLOCK_MONOTONIC) - stacks->swept_at >= interval;
}

void stacks_keep(struct stacks *stacks, uint64_t id)
{
	struct log_entry *entry = name_log_find(&stacks->log, id);

	if (entry)
		entry->is_used = true;
}

void stacks_sweep(struct stacks *stacks)
{
	size_t held_before = stacks->log.entries.count;

	stacks_receive(stacks);
	name_log_sweep(&stacks->log, stacks->opener ? HELD_BYTES : 0);
	mapped_files_sweep(&stacks->files, &stacks->log);
	if (stacks->opener) {
		file_opener_set_known(stacks->opener, &stacks->files);
		kernel_symbols_forget(stacks->kernel_symbols);
	}
	forget_seen(stacks);
	if (stacks->log.entries.count < held_before / 2)
		malloc_trim(0);
}
