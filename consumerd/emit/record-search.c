/* Emits the functions that find a series and its record in the pool, and make those that are new.
 */
#include "consumerd/emit/functions.h"

#define IDENTITY R6
#define SERIES R7
#define WORD R8 /* which of the identity's */

/*
 * The verifier forgets what it knew of a number at an odd multiple of 4. Otherwise it would follow
 * each loop over the words once for every length that the loop before could have ended at.
 */
enum {
	AT_LENGTH = -12, /* of the identity, in words; or of the record, in blocks */
	AT_HEAD = -16,
	AT_RANK = -20,
	AT_AREA = -24,
	AT_KEY = -32,
};

_Static_assert(AT_KEY >= -FUNCTION_FRAME_SIZE, "it fits");

struct word_loop {
	label_t again;
	label_t done;
	uint32_t capacity;
};

static struct word_loop begin_words(struct code *code, uint32_t first, uint32_t capacity)
{
	struct word_loop loop = { code_label(code), code_label(code), capacity };

	code_set(code, WORD, first);
	code_place(code, loop.again);
	return loop;
}

static void end_words(struct code *code, struct word_loop loop)
{
	code_op_number(code, BPF_ADD, WORD, 1);
	code_load(code, 4, R1, FRAME, AT_LENGTH);
	code_if(code, BPF_JGE, WORD, R1, loop.done);
	code_if_number(code, BPF_JLT, WORD, (int32_t)loop.capacity, loop.again);
	code_place(code, loop.done);
}

/* Gives it in R1. */
static void load_word(struct code *code)
{
	code_op(code, BPF_MOV, R1, WORD);
	code_op_number(code, BPF_LSH, R1, 3);
	code_op(code, BPF_ADD, R1, IDENTITY);
	code_load(code, 8, R1, R1, 0);
}

/* Gives in R0 the address of the series' copy of it. */
static void reach_kept_word(const struct function_body *body)
{
	code_address(body->code, R9, SERIES, 1);
	code_op_number(body->code, BPF_MUL, R9, WORDS_PER_BLOCK);
	code_op(body->code, BPF_ADD, R9, WORD);
	emit_item(body, 8, R9);
}

/* Gives it in R0. Each round is one to one, so identities that differ only in their schema never
 * collide. */
static void hash_identity(const struct function_body *body, uint32_t capacity)
{
	struct code *code = body->code;

	code_set(code, R0, body->pool->control->seed);
	code_set(code, R2, KEY_FACTOR);

	struct word_loop loop = begin_words(code, 0, capacity);

	load_word(code);
	code_op(code, BPF_XOR, R0, R1);
	for (int i = 0; i < 2; i++) {
		code_op(code, BPF_MUL, R0, R2);
		code_op(code, BPF_MOV, R1, R0);
		code_op_number(code, BPF_RSH, R1, 32 - 3 * i);
		code_op(code, BPF_XOR, R0, R1);
	}
	end_words(code, loop);
}

/* Turns the position of some roots, in R1, into the link of the key in R2. */
static void choose_root(const struct function_body *body)
{
	code_op_number(body->code, BPF_MUL, R1, LINKS_PER_BLOCK);
	code_op(body->code, BPF_MOV, R3, R2);
	code_op_number(body->code, BPF_RSH, R3, 64 - (int32_t)body->pool->root_bits);
	code_op(body->code, BPF_ADD, R1, R3);
}

/* Gives the key at that address in R2, and its root in R1. */
static void load_series_key(const struct function_body *body, enum reg base, int offset)
{
	code_load(body->code, 8, R2, base, offset);
	code_load(body->code, 4, R1, FRAME, AT_AREA);
	code_op_number(body->code, BPF_ADD, R1, ROOTS_OFFSET);
	choose_root(body);
}

/*
 * Gives in R0 the node with the key in R2 under the link in R1, or 0. Most are right there, which
 * saves a call. It spoils R9, and leaves the link in R8 and the key at AT_KEY.
 */
static void find_node(const struct function_body *body)
{
	struct code *code = body->code;
	label_t done = code_label(code);

	code_store(code, 8, FRAME, AT_KEY, R2);
	code_op(code, BPF_MOV, R8, R1);
	emit_item(body, 4, R8);
	code_load(code, 4, R9, R0, 0);
	emit_block(body, R9);
	code_load(code, 8, R1, R0, offsetof(struct node, key));
	code_load(code, 8, R2, FRAME, AT_KEY);
	code_op(code, BPF_MOV, R0, R9);
	code_if(code, BPF_JEQ, R1, R2, done);
	code_op(code, BPF_MOV, R1, R8);
	code_set(code, R3, 0);
	code_call_own(code, FUNCTION_FOLLOW);
	code_place(code, done);
}

/* Links SERIES under the key at that address. Gives in R0 the series that then has the key. */
static void link_series(const struct function_body *body, enum reg base, int offset)
{
	load_series_key(body, base, offset);
	code_op(body->code, BPF_MOV, R3, SERIES);
	code_call_own(body->code, FUNCTION_FOLLOW);
}

/* Takes R2 blocks at the rank in R3, as SERIES, and gives their address in R0. */
static void allocate_series(const struct function_body *body, label_t no_room)
{
	code_load(body->code, 4, R1, FRAME, AT_AREA);
	code_call_own(body->code, FUNCTION_ALLOCATE);
	code_if_number(body->code, BPF_JEQ, R0, 0, no_room);
	code_op32(body->code, BPF_MOV, SERIES, R0);
	emit_block(body, SERIES);
}

/* Gives it in R0. */
static void find_head(const struct function_body *body)
{
	struct code *code = body->code;
	label_t found = code_label(code);

	load_series_key(body, IDENTITY, 0);
	code_set(code, R3, 0);
	code_call_own(code, FUNCTION_FOLLOW);
	code_if_number(code, BPF_JNE, R0, 0, found);
	code_set(code, R2, 2);
	code_set(code, R3, RANK_HEAD);
	allocate_series(body, body->none);
	code_load(code, 8, R1, IDENTITY, 0);
	code_store(code, 8, R0, offsetof(struct node, key), R1);
	code_store_number(code, 1, R0, offsetof(struct node, rank), RANK_HEAD);
	code_store_number(code, 1, R0, offsetof(struct node, word_count), 1);
	code_address(code, R1, SERIES, 1);
	emit_block(body, R1);
	code_store(code, 8, R0, 0, SERIES);
	link_series(body, IDENTITY, 0);
	code_if_number(code, BPF_JEQ, R0, 0, body->none);
	code_place(code, found);
}

/* R0 is the head. */
static void choose_rank(const struct function_body *body)
{
	struct code *code = body->code;
	label_t chosen = code_label(code);

	emit_block(body, R0);
	code_load(code, 2, R1, R0, offsetof(struct node, first_series_count));
	code_set(code, R3, RANK_FIRST);
	code_if_number(code, BPF_JLT, R1, FIRST_SERIES_PER_SCHEMA, chosen);
	code_set(code, R3, RANK_NEW);
	code_place(code, chosen);
	code_store(code, 4, FRAME, AT_RANK, R3);
}

/* R0 is its address. */
static void fill_series(const struct function_body *body, uint32_t capacity)
{
	struct code *code = body->code;
	label_t ranked = code_label(code);

	code_load(code, 8, R1, FRAME, AT_KEY);
	code_store(code, 8, R0, offsetof(struct node, key), R1);
	code_load(code, 4, R1, FRAME, AT_LENGTH);
	code_store(code, 1, R0, offsetof(struct node, word_count), R1);
	code_load(code, 4, R1, FRAME, AT_RANK);
	code_if_number(code, BPF_JNE, R1, RANK_NEW, ranked);
	code_set(code, R1, RANK_ADMITTED);
	code_place(code, ranked);
	code_store(code, 1, R0, offsetof(struct node, rank), R1);
	code_address(code, R1, SERIES, 1);
	emit_block(body, R1);
	code_load(code, 4, R1, FRAME, AT_HEAD);
	code_store(code, 8, R0, 0, R1);

	struct word_loop loop = begin_words(code, 1, capacity);

	reach_kept_word(body);
	load_word(code);
	code_store(code, 8, R0, 0, R1);
	end_words(code, loop);
}

/* Returns the series that it makes. If another program was first, goes to @found with that in R0.
 */
static void make_series(const struct function_body *body, uint32_t capacity, label_t found,
			label_t no_room)
{
	struct code *code = body->code;
	label_t counted = code_label(code);

	choose_rank(body);
	code_load(code, 4, R2, FRAME, AT_LENGTH);
	code_op_number(code, BPF_ADD, R2, 2 * WORDS_PER_BLOCK - 1);
	code_op_number(code, BPF_RSH, R2, __builtin_ctz(WORDS_PER_BLOCK));
	allocate_series(body, no_room);
	fill_series(body, capacity);
	link_series(body, FRAME, AT_KEY);
	code_if_number(code, BPF_JEQ, R0, 0, no_room);
	code_if(code, BPF_JNE, R0, SERIES, found);

	code_load(code, 4, R1, FRAME, AT_RANK);
	code_if_number(code, BPF_JNE, R1, RANK_FIRST, counted);
	code_load(code, 4, R1, FRAME, AT_HEAD);
	emit_block(body, R1);
	code_set(code, R1, (struct node){ .first_series_count = 1 }.series_bits);
	code_atomic_add32(code, R0, offsetof(struct node, series_bits), R1);
	code_place(code, counted);
	code_op(code, BPF_MOV, R0, SERIES);
	code_exit(code);
}

/* Returns the series in R0, or 0 if it is another identity's with the same 64 bits of hash. */
static void confirm_series(const struct function_body *body, uint32_t capacity)
{
	struct code *code = body->code;

	code_op(code, BPF_MOV, SERIES, R0);
	emit_block(body, SERIES);
	code_load(code, 1, R1, R0, offsetof(struct node, word_count));
	code_load(code, 4, R2, FRAME, AT_LENGTH);
	code_if(code, BPF_JNE, R1, R2, body->none);

	struct word_loop loop = begin_words(code, 1, capacity);

	reach_kept_word(body);
	load_word(code);
	code_load(code, 8, R2, R0, 0);
	code_if(code, BPF_JNE, R1, R2, body->none);
	end_words(code, loop);
	code_op(code, BPF_MOV, R0, SERIES);
	code_exit(code);
}

/* This is the one look at the epoch: all else that the step does is in the area of its series. */
static void emit_series(const struct function_body *body, uint32_t capacity)
{
	struct code *code = body->code;
	label_t has_key = code_label(code);
	label_t missing = code_label(code);
	label_t found = code_label(code);
	label_t head = code_label(code);

	code_op(code, BPF_MOV, IDENTITY, R1);
	code_if_number(code, BPF_JEQ, IDENTITY, 0, body->none);
	code_store(code, 4, FRAME, AT_LENGTH, R2);
	code_set(code, R1, 0);
	emit_block(body, R1);
	code_load(code, 8, R1, R0, offsetof(struct control, epoch));
	code_op_number(code, BPF_AND, R1, 1);
	code_op_number(code, BPF_MUL, R1, (int32_t)body->pool->area_size);
	code_op_number(code, BPF_ADD, R1, FIRST_AREA);
	code_store(code, 4, FRAME, AT_AREA, R1);

	code_load(code, 4, R1, FRAME, AT_LENGTH);
	code_load(code, 8, R0, IDENTITY, 0);
	code_if_number(code, BPF_JEQ, R1, 1, has_key);
	hash_identity(body, capacity);
	code_place(code, has_key);
	code_store(code, 8, FRAME, AT_KEY, R0);
	load_series_key(body, FRAME, AT_KEY);
	find_node(body);
	code_if_number(code, BPF_JEQ, R0, 0, missing);
	code_load(code, 4, R1, FRAME, AT_LENGTH);
	code_if_number(code, BPF_JNE, R1, 1, found);
	code_exit(code);
	code_place(code, found);
	confirm_series(body, capacity);

	code_place(code, missing);
	find_head(body);
	code_store(code, 4, FRAME, AT_HEAD, R0);
	code_load(code, 4, R1, FRAME, AT_LENGTH);
	code_if_number(code, BPF_JEQ, R1, 1, head);
	make_series(body, capacity, found, body->env->has_two_areas ? head : body->none);
	code_place(code, head);
	code_load(code, 4, R0, FRAME, AT_HEAD);
	code_exit(code);
}

void emit_narrow_series(const struct function_body *body)
{
	emit_series(body, NARROW_IDENTITY_SIZE / 8);
}

void emit_wide_series(const struct function_body *body)
{
	emit_series(body, WIDE_IDENTITY_SIZE / 8);
}

/* Gives in R2 the key of the record of SERIES for the part in R6, and its root in R1. */
static void make_record_key(const struct function_body *body)
{
	struct code *code = body->code;

	code_op(code, BPF_MOV, R2, SERIES);
	code_op_number(code, BPF_LSH, R2, PART_BITS);
	code_op(code, BPF_OR, R2, R6);
	code_set(code, R1, KEY_FACTOR);
	code_op(code, BPF_MUL, R2, R1);
	emit_area_of(body, R1, SERIES);
	code_op_number(code, BPF_ADD, R1, (int32_t)body->pool->record_roots_offset);
	choose_root(body);
}

/* Returns that record, unless there is no room for it. */
static void try_record(const struct function_body *body)
{
	struct code *code = body->code;
	label_t found = code_label(code);
	label_t no_room = code_label(code);

	make_record_key(body);
	find_node(body);
	code_if_number(code, BPF_JNE, R0, 0, found);
	emit_block(body, SERIES);
	code_load(code, 1, R3, R0, offsetof(struct node, rank));
	code_op(code, BPF_MOV, R1, SERIES);
	code_load(code, 4, R4, FRAME, AT_LENGTH);
	code_set(code, R2, (union usage){ .records = 1 }.word);
	code_op(code, BPF_ADD, R2, R4);
	code_call_own(code, FUNCTION_ALLOCATE);
	code_if_number(code, BPF_JEQ, R0, 0, no_room);
	code_op(code, BPF_MOV, R9, R0);
	emit_block(body, R9);
	code_load(code, 8, R2, FRAME, AT_KEY);
	code_store(code, 8, R0, offsetof(struct node, key), R2);
	code_op32(code, BPF_MOV, R3, R9);
	code_op_number(code, BPF_RSH, R9, 32);
	code_store(code, 4, R0, offsetof(struct node, cell), R9);
	code_op(code, BPF_MOV, R1, R8);
	code_call_own(code, FUNCTION_FOLLOW);
	code_place(code, found);
	code_exit(code);
	code_place(code, no_room);
}

void emit_record(const struct function_body *body)
{
	struct code *code = body->code;

	code_if_number(code, BPF_JEQ, R1, 0, body->none);
	code_op(code, BPF_MOV, SERIES, R1);
	code_op(code, BPF_MOV, R6, R2);
	code_store(code, 4, FRAME, AT_LENGTH, R3);
	try_record(body);
	if (!body->env->has_two_areas)
		return;
	code_address(code, R1, SERIES, 1);
	emit_block(body, R1);
	code_load(code, 8, SERIES, R0, 0);
	try_record(body);
}

/* R6 is the link and then the node that it leads to, and R8 how many bits of the key are used up.
 */
void emit_follow(const struct function_body *body)
{
	struct code *code = body->code;
	label_t again = code_label(code);
	label_t taken = code_label(code);
	label_t found = code_label(code);

	code_op(code, BPF_MOV, R6, R1);
	code_op(code, BPF_MOV, R7, R2);
	code_op(code, BPF_MOV, R9, R3);
	code_set(code, R8, 0);
	code_place(code, again);
	emit_item(body, 4, R6);
	code_op(code, BPF_MOV, R1, R0);
	code_load(code, 4, R0, R1, 0);
	code_if_number(code, BPF_JNE, R0, 0, taken);
	code_if_number(code, BPF_JEQ, R9, 0, body->none);
	code_compare_and_swap(code, 4, R1, 0, R9);
	code_op(code, BPF_MOV, R6, R9);
	code_if_number(code, BPF_JEQ, R0, 0, found);

	code_place(code, taken);
	code_op(code, BPF_MOV, R6, R0);
	emit_block(body, R6);
	code_load(code, 8, R1, R0, offsetof(struct node, key));
	code_if(code, BPF_JEQ, R1, R7, found);
	code_op(code, BPF_MOV, R1, R7);
	code_op(code, BPF_RSH, R1, R8);
	code_op_number(code, BPF_AND, R1, TRIE_CHILDREN - 1);
	code_op_number(code, BPF_MUL, R6, LINKS_PER_BLOCK);
	code_op_number(code, BPF_ADD, R6, offsetof(struct node, children) / 4);
	code_op(code, BPF_ADD, R6, R1);
	code_op_number(code, BPF_ADD, R8, 2);
	code_if_number(code, BPF_JLT, R8, 2 * TRIE_DEPTH, again);
	code_goto(code, body->none);
	code_place(code, found);
	code_op(code, BPF_MOV, R0, R6);
	code_exit(code);
}

/* Returns 0 unless the usage in R3 and that in R7 are within that in R8 together. */
static void check_usage(const struct function_body *body)
{
	struct code *code = body->code;

	code_op(code, BPF_MOV, R4, R3);
	code_op(code, BPF_ADD, R4, R7);
	code_op32(code, BPF_MOV, R1, R4);
	code_op32(code, BPF_MOV, R2, R8);
	code_if(code, BPF_JGT, R1, R2, body->none);
	code_op_number(code, BPF_RSH, R4, 32);
	code_op(code, BPF_MOV, R2, R8);
	code_op_number(code, BPF_RSH, R2, 32);
	code_if(code, BPF_JGT, R4, R2, body->none);
}

/* Looking first keeps those that are refused from using up the room of higher ranks. */
void emit_allocate(const struct function_body *body)
{
	const struct pool *pool = body->pool;
	struct code *code = body->code;

	emit_area_of(body, R6, R1);
	code_op(code, BPF_MOV, R7, R2);
	code_address(code, R8, R3, offsetof(struct control, limits) / 8);
	emit_item(body, 8, R8);
	code_load(code, 8, R8, R0, 0);
	emit_block(body, R6);
	code_load(code, 8, R3, R0, 0);
	check_usage(body);
	code_op(code, BPF_MOV, R3, R7);
	code_atomic(code, BPF_ADD | BPF_FETCH, R0, 0, R3);
	code_set(code, R8, pool->limits[RANK_HEAD].word);
	check_usage(body);

	code_set(
		code, R0,
		(union usage){ .blocks = pool->heap_offset, .records = pool->stripes_offset }.word);
	code_op(code, BPF_ADD, R0, R3);
	code_op(code, BPF_ADD, R0, R6);
	code_op_number(code, BPF_LSH, R6, 32);
	code_op(code, BPF_ADD, R0, R6);
	code_exit(code);
}
