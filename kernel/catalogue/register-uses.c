#include "kernel/catalogue/register-uses.h"

#include "kernel/catalogue/machine-code.h"

#define LIMIT_STEPS 2048
#define LIMIT_PATHS 64

/* A way through the code, on which some registers still have what the caller left in them. */
struct path {
	uint64_t address;
	uint8_t untouched;
};

struct uses {
	struct program_file *file;
	bool follows_branches;
	struct path paths[LIMIT_PATHS];
	size_t path_count;
	uint8_t read;
	uint8_t pushed; /* as an argument, or only to align the stack */
};

static void add_path(struct uses *uses, struct path path)
{
	for (size_t i = 0; i < uses->path_count; i++)
		if (uses->paths[i].address == path.address)
			path.untouched &= ~uses->paths[i].untouched;
	if (path.untouched && uses->follows_branches && uses->path_count < LIMIT_PATHS)
		uses->paths[uses->path_count++] = path;
}

static bool decode_at(struct program_file *file, uint64_t address, struct instruction *instruction)
{
	uint8_t bytes[LONGEST_INSTRUCTION];
	size_t size = program_file_read(file, address, bytes, sizeof(bytes));

	*instruction = (struct instruction){ .address = address };
	return size && x86_decode(file->decoder, bytes, size, instruction);
}

/* Code finds its own address by a call of the next instruction, or of one and a return. */
static uint8_t spoiled_by_call(struct uses *uses, const struct instruction *call, uint8_t untouched)
{
	const struct symbol *callee = symbols_find_function(&uses->file->symbols, call->target);
	struct instruction first;
	struct instruction second;

	if (call->target == call->address + call->size)
		return 0;
	if (decode_at(uses->file, call->target, &first) && first.flow == FLOW_NEXT &&
	    !first.reads && decode_at(uses->file, first.address + first.size, &second) &&
	    second.exit == EXIT_RETURN)
		return first.writes;
	if (callee && callee->is_local && uses->file->architecture == ARCHITECTURE_I386)
		add_path(uses, (struct path){ call->target, untouched });
	return SCRATCH_ALL;
}

static void follow(struct uses *uses, struct path path, size_t *steps)
{
	struct instruction at;

	while (path.untouched && ++*steps < LIMIT_STEPS &&
	       decode_at(uses->file, path.address, &at)) {
		*(at.is_push ? &uses->pushed : &uses->read) |= at.reads & path.untouched;
		path.untouched &= ~at.writes;
		if (at.flow == FLOW_CALL)
			path.untouched &= ~spoiled_by_call(uses, &at, path.untouched);
		if (at.flow == FLOW_JUMP)
			add_path(uses, (struct path){ at.target, path.untouched });
		if (!instruction_may_continue(&at))
			break;
		path.address += at.size;
	}
}

bool call_uses_result(struct program_file *file, const struct instruction *call)
{
	struct uses uses = {
		file, true, { { call->address + call->size, SCRATCH_EAX } }, .path_count = 1
	};
	size_t steps = 0;

	if (call->flow != FLOW_CALL || file->architecture == ARCHITECTURE_ARM64)
		return false;
	for (size_t i = 0; i < uses.path_count; i++)
		follow(&uses, uses.paths[i], &steps);
	return uses.read;
}

void i386_find_arguments(struct program_file *file, const struct symbol *function,
			 struct arguments *arguments)
{
	/* As regparm has them, by DWARF's numbers. */
	static const uint8_t order[] = { 0, 2, 1 };
	struct uses uses = {
		file, function->is_local, { { function->address, SCRATCH_ALL } }, .path_count = 1
	};
	size_t steps = 0;

	for (size_t i = 0; i < uses.path_count; i++)
		follow(&uses, uses.paths[i], &steps);
	if (!uses.read && !(uses.pushed && function->is_local))
		return;
	for (unsigned int i = 0; i < arguments->count; i++) {
		/* No other convention has EAX. Those that begin with ECX look like a part of it. */
		arguments->is_known[i] =
			i < sizeof(order) && uses.read & SCRATCH_EAX && uses.read & 1 << order[i];
		if (!arguments->is_known[i])
			continue;
		arguments->recipes[i] = result_at_return(file->architecture);
		arguments->recipes[i].base = register_by_number(file->architecture, order[i]);
	}
}
