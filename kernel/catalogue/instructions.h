/*
 * This decodes a program's instructions, as far as placing a probe takes: where each begins, where
 * it can go, and whether the kernel can probe it. x86's are measured by Capstone.
 */
#pragma once

#include "kernel/catalogue/program-file.h"

enum flow {
	FLOW_NEXT,
	FLOW_JUMP, /* to `target`, if `condition` holds */
	FLOW_CALL, /* to `target`, which is 0 if a register has it */
	FLOW_AWAY, /* a return, or a jump through a register */
};

/* How one whose flow is away ends its path. */
enum exit_kind {
	EXIT_NONE, /* it may go on, as after a system call */
	EXIT_RETURN,
	EXIT_INDIRECT_JUMP,
	EXIT_TRAP,
};

/* How far before its jump a switch may add its table's address to an entry. */
#define SWITCH_REACH 4

/* The registers that a function of i386 may spoil, as bits by DWARF's numbers. */
enum {
	SCRATCH_EAX = 1,
	SCRATCH_ECX = 2,
	SCRATCH_EDX = 4,
	SCRATCH_ALL = 7,
};

/* What a reference is a distance from, in the instruction's own terms. */
enum reference_base {
	FROM_ITSELF, /* and has been made an address */
	FROM_ZERO,   /* so it is an address only in a program that cannot move */
	FROM_GOT,    /* presumably: i386 keeps the address of that table in some register */
};

struct instruction {
	uint64_t address;
	uint64_t target;
	struct jump_condition condition;

	/* An address that it puts in a register, or that it loads a pointer from; or 0. */
	uint64_t reference;
	bool loads_reference;
	enum reference_base reference_base;

	uint8_t size;
	enum flow flow;
	enum exit_kind exit;
	uint8_t reads; /* of those three, on x86 */
	uint8_t writes;
	bool is_push;
	bool is_nop;
	bool refuses_probe;    /* the kernel would leave it unprobed, or run it wrongly */
	bool spoils_registers; /* if it refuses: a probe after it would not see the same integers */
};

static inline bool instruction_may_continue(const struct instruction *instruction)
{
	return !instruction->exit && (instruction->flow != FLOW_JUMP ||
				      instruction->condition.truth != JUMP_ALWAYS.truth);
}

/* A function's, in order. Zero is empty, and free() frees the items. */
struct instructions {
	ARRAY(struct instruction);
	uint64_t end;     /* before the function's own, if something could not be decoded */
	bool is_doubtful; /* see reachable-code.h */
};

#define AUTO_INSTRUCTIONS __attribute__((cleanup(instructions_release))) struct instructions

void instructions_release(struct instructions *instructions);
void decoder_free(struct decoder *decoder);

/*
 * Takes all of its bytes for code. Of a function with no size, it gives only the first instruction,
 * and of an unknown architecture, none.
 */
enum catalogue_status instructions_decode(struct program_file *file, const struct symbol *function,
					  struct instructions *instructions);

/* The one that begins at @address, or NULL. */
const struct instruction *instructions_find(const struct instructions *instructions,
					    uint64_t address);

struct addresses {
	ARRAY(uint64_t);
};

#define AUTO_ADDRESSES __attribute__((cleanup(addresses_release))) struct addresses

void addresses_release(struct addresses *addresses);
bool addresses_have(const struct addresses *addresses, uint64_t address);

/* Appends it unless it is there. False without memory. */
bool addresses_add(struct addresses *addresses, uint64_t address);

/*
 * Adds the places from @start to @end that look like a call or a jump to one of @targets. Nothing
 * is decoded, so on x86 a place may be inside some other instruction. False without memory.
 */
bool code_search(const struct program_file *file, uint64_t start, uint64_t end,
		 const struct addresses *targets, struct addresses *places);

/* Adds every instruction of the file's known functions that calls or jumps to one of @targets. */
enum catalogue_status code_find_callers(struct program_file *file, const struct addresses *targets,
					struct instructions *callers);
