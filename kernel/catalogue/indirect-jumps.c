#include "kernel/catalogue/indirect-jumps.h"

#include <string.h>

#include "kernel/catalogue/reachable-code.h"

/* With a landing pad for branch protection in front. */
#define LONGEST_STUB 20

#define LIMIT_CASES 4096

static uint32_t arm64_word(const struct program_file *file, const struct instruction *instruction)
{
	uint32_t word = 0;

	program_file_read(file, instruction->address, &word, sizeof(word));
	return word;
}

/* The first bytes after any prefix that changes nothing here: rep, bnd, notrack and REX. */
static void x86_opcode(const struct program_file *file, const struct instruction *instruction,
		       uint8_t opcode[3])
{
	uint8_t bytes[8] = { 0 };
	size_t at = 0;

	program_file_read(file, instruction->address, bytes, sizeof(bytes));
	while (at < 4 && (bytes[at] == 0xf2 || bytes[at] == 0xf3 || bytes[at] == 0x3e ||
			  (bytes[at] >> 4 == 4 && file->architecture == ARCHITECTURE_X86_64)))
		at++;
	memcpy(opcode, bytes + at, 3);
}

/*
 * A table of a switch has distances, so the jump's register is a sum; a function's address is not.
 */
static bool jumps_by_table(const struct program_file *file, const struct instructions *code,
			   const struct instruction *jump, unsigned int target)
{
	for (const struct instruction *at = jump; at > code->items && jump - at < SWITCH_REACH;) {
		uint32_t word = arm64_word(file, --at);
		uint8_t opcode[3];

		x86_opcode(file, at, opcode);
		if (at->flow != FLOW_NEXT)
			return false;
		if (file->architecture == ARCHITECTURE_ARM64
			    ? word >> 24 == 0x8b && (word & 31) == target
			    : opcode[0] == 0x01 && (opcode[1] & 0xc7) == (0xc0 | target))
			return true;
	}
	return false;
}

/* Every instruction that is asked about here ends with it. */
static int32_t x86_displacement(const struct program_file *file,
				const struct instruction *instruction)
{
	int32_t displacement = 0;

	program_file_read(file, instruction->address + instruction->size - sizeof(displacement),
			  &displacement, sizeof(displacement));
	return displacement;
}

/* What may be that of a switch. */
struct table {
	uint64_t address;   /* 0 for none */
	bool has_distances; /* from itself, of 32 bits; otherwise it has addresses */
};

/* The one that @instruction takes the address of, or jumps or loads by. */
static struct table table_of(const struct program_file *file, const struct instruction *instruction)
{
	uint8_t opcode[3];

	if (instruction->reference && !instruction->loads_reference &&
	    instruction->reference_base == FROM_ITSELF)
		return (struct table){ instruction->reference, true };
	if (file->is_movable || file->architecture == ARCHITECTURE_ARM64 ||
	    (instruction->exit != EXIT_INDIRECT_JUMP && instruction->size < 7))
		return (struct table){ 0 };
	x86_opcode(file, instruction, opcode);
	/* The operand is an address and a scaled index, with no base. */
	if ((opcode[0] != 0xff && opcode[0] != 0x8b) || (opcode[1] & 0xc7) != 4 ||
	    (opcode[2] & 7) != 5)
		return (struct table){ 0 };
	return (struct table){ (uint32_t)x86_displacement(file, instruction), false };
}

/* 0 past the end of its segment. */
static uint64_t case_at(const struct program_file *file, struct table table, size_t index)
{
	int32_t distance;

	if (!table.has_distances)
		return program_file_read_pointer(file, table.address + index * file->address_size);
	return program_file_read(file, table.address + index * sizeof(distance), &distance,
				 sizeof(distance)) == sizeof(distance)
		       ? table.address + distance
		       : 0;
}

/*
 * Whether it has a case in @code. Nothing marks a table's end, so a case that lies elsewhere is
 * believed if a near one follows, or if it begins some code. Those go in @far, unless that is NULL.
 */
static bool read_table(const struct program_file *file, const struct instructions *code,
		       struct table table, struct addresses *far, bool *has_memory)
{
	size_t believed = far ? far->count : 0;
	size_t first = believed;
	bool has_near = false;

	for (size_t i = 0; table.address && i < LIMIT_CASES && (far || !has_near); i++) {
		uint64_t address = case_at(file, table, i);
		bool is_start = address == code->items->address;
		bool is_near = !is_start && instructions_find(code, address);
		const struct symbol *other =
			is_near ? NULL : symbols_find_function(&file->symbols, address);

		if (!is_near && !is_start &&
		    (!other || !symbol_may_be_cold(other) ||
		     other->address == code->items->address))
			break;
		has_near |= is_near;
		if (far && !is_near)
			*has_memory &= addresses_add(far, address);
		if (far && (is_near || is_start || other->address == address))
			believed = far->count;
	}
	if (far)
		far->count = has_near ? believed : first;
	return has_near;
}

static bool is_table(const struct program_file *file, const struct instructions *code,
		     const struct instruction *instruction, bool has_distances)
{
	struct table table = table_of(file, instruction);

	return table.has_distances == has_distances && read_table(file, code, table, NULL, NULL);
}

/* A call by a relative table of methods looks like a switch, but has none of these. */
static bool has_table_of_distances(const struct program_file *file, const struct instructions *code,
				   const struct instruction *jump)
{
	array_for_each (instruction, code) {
		/* arm64 takes its distances from a case. */
		bool is_base = file->architecture == ARCHITECTURE_ARM64 && instruction < jump &&
			       jump - instruction <= SWITCH_REACH &&
			       instructions_find(code, instruction->reference);

		if (is_base || is_table(file, code, instruction, true))
			return true;
	}
	return file->architecture == ARCHITECTURE_I386;
}

bool jump_is_switch(const struct program_file *file, const struct instructions *code,
		    const struct instruction *jump)
{
	uint8_t opcode[3];

	if (file->architecture == ARCHITECTURE_ARM64)
		return jumps_by_table(file, code, jump, arm64_word(file, jump) >> 5 & 31) &&
		       has_table_of_distances(file, code, jump);
	x86_opcode(file, jump, opcode);
	if (opcode[1] < 0xc0)
		return is_table(file, code, jump, false);
	return (jumps_by_table(file, code, jump, opcode[1] & 7) &&
		has_table_of_distances(file, code, jump)) ||
	       (jump > code->items && is_table(file, code, jump - 1, false));
}

bool switch_find_far_cases(const struct program_file *file, const struct instructions *code,
			   struct addresses *cases)
{
	bool has_switch = false;
	bool has_memory = true;

	array_for_each (instruction, code)
		has_switch |= instruction->exit == EXIT_INDIRECT_JUMP;
	array_for_each (instruction, code)
		if (has_switch)
			read_table(file, code, table_of(file, instruction), cases, &has_memory);
	return has_memory;
}

/* For a jump through a word at a distance from itself; otherwise 0. */
static uint64_t x86_slot(const struct program_file *file, const struct instruction *jump)
{
	uint8_t opcode[3];

	x86_opcode(file, jump, opcode);
	return file->architecture == ARCHITECTURE_X86_64 && opcode[0] == 0xff && opcode[1] == 0x25
		       ? jump->address + jump->size + x86_displacement(file, jump)
		       : 0;
}

static bool is_x86_landing_pad(const struct program_file *file,
			       const struct instruction *instruction)
{
	uint8_t opcode[3];

	x86_opcode(file, instruction, opcode);
	return opcode[0] == 0x0f && opcode[1] == 0x1e;
}

static uint64_t slot_of_stub(struct program_file *file, uint64_t address)
{
	static const uint32_t arm64_jump_to_x17 = 0xd61f0220;
	AUTO_INSTRUCTIONS stub = { 0 };
	uint64_t loaded = 0;

	if (instructions_decode(file, &(struct symbol){ .address = address, .size = LONGEST_STUB },
				&stub))
		return 0;
	array_for_each (instruction, &stub) {
		bool is_arm64 = file->architecture == ARCHITECTURE_ARM64;

		if (instruction->exit == EXIT_INDIRECT_JUMP && !is_arm64)
			return x86_slot(file, instruction);
		if (instruction->flow != FLOW_NEXT)
			return is_arm64 && arm64_word(file, instruction) == arm64_jump_to_x17
				       ? loaded
				       : 0;
		/* Anything else is a function of its own, which may change the stack first. */
		if (!is_arm64 && !is_x86_landing_pad(file, instruction))
			return 0;
		loaded = instruction->loads_reference ? instruction->reference : loaded;
	}
	return 0;
}

const struct relocation *jump_find_import(struct program_file *file, const struct instruction *jump)
{
	const struct relocation *found = program_file_find_relocation(
		file,
		jump->flow == FLOW_JUMP ? slot_of_stub(file, jump->target) : x86_slot(file, jump));

	return found && found->import ? found : NULL;
}
