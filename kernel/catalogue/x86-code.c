/* Decodes x86's instructions. Capstone measures all but those of AVX, of which it lacks some. */
#include <capstone/capstone.h>
#include <string.h>

#include "base/scoped.h"
#include "kernel/catalogue/lazy-library.h"
#include "kernel/catalogue/machine-code.h"

#define SPELL(number) #number
#define CAPSTONE_FILE(major) "libcapstone.so." SPELL(major)
#define CAPSTONE_FUNCTIONS(F) \
	F(cs_open)            \
	F(cs_option) F(cs_malloc) F(cs_disasm_iter) F(cs_free) F(cs_close) F(cs_regs_access)
DECLARE_LAZY_LIBRARY(capstone, CAPSTONE_FUNCTIONS);
DEFINE_LAZY_LIBRARY(capstone, CAPSTONE_FILE(CS_API_MAJOR), CAPSTONE_FUNCTIONS);

#define IS_AMONG(byte, bytes) (memchr(bytes, byte, sizeof(bytes) - 1) != NULL)

struct decoder {
	enum architecture architecture;
	csh handle;
	cs_insn *decoded;
};

/* Capstone fills tables of its own when it first needs them, and takes no lock. */
static pthread_mutex_t capstone_lock = PTHREAD_MUTEX_INITIALIZER;

struct decoder *decoder_new(enum architecture architecture)
{
	struct decoder *decoder = capstone_load() ? calloc(1, sizeof(*decoder)) : NULL;
	cs_mode mode = architecture == ARCHITECTURE_I386 ? CS_MODE_32 : CS_MODE_64;

	if (!decoder)
		return NULL;
	decoder->architecture = architecture;
	pthread_mutex_lock(&capstone_lock);
	if (!capstone.cs_open(CS_ARCH_X86, mode, &decoder->handle) &&
	    !capstone.cs_option(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON))
		decoder->decoded = capstone.cs_malloc(decoder->handle);
	pthread_mutex_unlock(&capstone_lock);
	if (decoder->decoded)
		return decoder;
	decoder_free(decoder);
	return NULL;
}

void decoder_free(struct decoder *decoder)
{
	if (!decoder)
		return;
	if (decoder->decoded)
		capstone.cs_free(decoder->decoded, 1);
	if (decoder->handle)
		capstone.cs_close(&decoder->handle);
	free(decoder);
}

uint64_t x86_guess_target(const uint8_t *bytes, size_t size, uint64_t address)
{
	size_t opcode_size = bytes[0] == 0x0f ? 2 : 1;
	int32_t distance;

	if (size < 2)
		return 0;
	if ((bytes[0] & 0xf0) == 0x70 || (bytes[0] & 0xfc) == 0xe0 || bytes[0] == 0xeb)
		return address + 2 + (int8_t)bytes[1];
	if (size < opcode_size + sizeof(distance) ||
	    (opcode_size == 2 ? (bytes[1] & 0xf0) != 0x80 : (bytes[0] & 0xfe) != 0xe8))
		return 0;
	memcpy(&distance, bytes + opcode_size, sizeof(distance));
	return address + opcode_size + sizeof(distance) + distance;
}

static bool holds(unsigned int code, unsigned int flags)
{
	const bool even[] = {
		flags & FLAG_OVERFLOW, flags & FLAG_CARRY,
		flags & FLAG_ZERO,     flags & (FLAG_CARRY | FLAG_ZERO),
		flags & FLAG_SIGN,     flags & FLAG_PARITY,
		flags_say_less(flags), flags_say_less(flags) || flags & FLAG_ZERO,
	};

	return even[code / 2] != code % 2;
}

static struct jump_condition on_flags(unsigned int code)
{
	struct jump_condition condition = {
		.base = register_of_flags(ARCHITECTURE_X86_64),
		.masks = { 1 << 0, 1 << 6, 1 << 7, 1 << 11, 1 << 2 },
	};

	for (unsigned int flags = 0; flags < FLAG_COMBINATIONS; flags++)
		condition.truth |= (uint32_t)holds(code, flags) << flags;
	return condition;
}

/* @opcode is past the prefixes, and has room for the longest instruction. */
static void decode_flow(const uint8_t *opcode, size_t prefix_size, struct instruction *instruction)
{
	unsigned int operation = opcode[1] >> 3 & 7;

	instruction->target = x86_guess_target(opcode, instruction->size - prefix_size,
					       instruction->address + prefix_size);
	if (opcode[0] == 0xe8 || (opcode[0] == 0xff && operation == 2)) {
		instruction->flow = FLOW_CALL;
	} else if (instruction->target) {
		instruction->flow = FLOW_JUMP;
		if (opcode[0] == 0xe9 || opcode[0] == 0xeb)
			instruction->condition = JUMP_ALWAYS;
		else if ((opcode[0] & 0xfc) ==
			 0xe0) /* LOOP and its like, which count in a register */
			instruction->refuses_probe = true;
		else
			instruction->condition = on_flags(opcode[opcode[0] == 0x0f] & 0xf);
	} else if (IS_AMONG(opcode[0], "\xc2\xc3")) {
		instruction->exit = EXIT_RETURN;
	} else if (opcode[0] == 0xff && operation == 4) {
		instruction->exit = EXIT_INDIRECT_JUMP;
	} else if (opcode[0] == 0xf4 || (opcode[0] == 0x0f && IS_AMONG(opcode[1], "\x0b\xb9"))) {
		instruction->exit = EXIT_TRAP;
	}
	if (instruction->exit || opcode[0] == 0xcc)
		instruction->flow = FLOW_AWAY;
}

static uint8_t scratch_among(const cs_regs registers, uint8_t count)
{
	static const uint16_t names[][5] = {
		{ X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH },
		{ X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH },
		{ X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH },
	};
	uint8_t found = 0;

	while (count--)
		for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
			for (size_t part = 0; part < ARRAY_LENGTH(*names); part++)
				found |= (registers[count] == names[i][part]) << i;
	return found;
}

/* These name a register whose value makes no difference. */
static bool ignores_operands(const cs_insn *decoded)
{
	const cs_x86_op *operands = decoded->detail->x86.operands;
	unsigned int id = decoded->id;

	if (id == X86_INS_XOR || id == X86_INS_SUB || id == X86_INS_SBB)
		return operands[0].type == X86_OP_REG && operands[1].type == X86_OP_REG &&
		       operands[0].reg == operands[1].reg;
	if (id == X86_INS_OR)
		return operands[0].type == X86_OP_REG && operands[1].type == X86_OP_IMM &&
		       (int32_t)operands[1].imm == -1;
	return id == X86_INS_NOP || id == X86_INS_CPUID;
}

static void decode_scratch(const struct decoder *decoder, struct instruction *instruction)
{
	const cs_insn *decoded = decoder->decoded;
	uint8_t read_count = 0;
	uint8_t write_count = 0;
	cs_regs read;
	cs_regs written;

	if (capstone.cs_regs_access(decoder->handle, decoded, read, &read_count, written,
				    &write_count))
		return;
	instruction->reads = ignores_operands(decoded) ? 0 : scratch_among(read, read_count);
	instruction->writes = scratch_among(written, write_count);
	instruction->is_push = decoded->id == X86_INS_PUSHAL ||
			       (decoded->id == X86_INS_PUSH &&
				decoded->detail->x86.operands[0].type == X86_OP_REG);
}

static void decode_reference(const cs_insn *decoded, bool is_64_bit,
			     struct instruction *instruction)
{
	const cs_x86 *x86 = &decoded->detail->x86;
	const cs_x86_op *source = &x86->operands[1];

	if (x86->op_count != 2 || decoded->id == X86_INS_CMP || decoded->id == X86_INS_TEST)
		return;
	if (source->type == X86_OP_IMM && decoded->id == X86_INS_MOV) {
		instruction->reference = source->imm;
		instruction->reference_base = FROM_ZERO;
	} else if (source->type == X86_OP_MEM && source->mem.base == X86_REG_RIP) {
		instruction->reference =
			instruction->address + instruction->size + source->mem.disp;
		instruction->loads_reference = decoded->id != X86_INS_LEA;
	} else if (source->type == X86_OP_MEM && !is_64_bit && source->mem.base != X86_REG_ESP &&
		   source->mem.base != X86_REG_EBP) {
		instruction->reference = source->mem.disp;
		instruction->reference_base = FROM_GOT;
		instruction->loads_reference = decoded->id != X86_INS_LEA;
	}
}

/* The bytes that refuse a probe as an opcode. */
static bool is_refused(uint8_t opcode)
{
	return IS_AMONG(opcode,
			"\x06\x07\x0e\x16\x17\x1e\x1f\x27\x2f\x37\x3f\x60\x61\x62\x6c\x6d\x6e\x6f"
			"\x82\x9a\xcc\xcd\xce\xcf\xd4\xd5\xd6\xe4\xe5\xe6\xe7\xea\xec\xed\xee\xef"
			"\xf1\xf4\xfa\xfb");
}

/* With the bytes that it brings. */
static size_t size_of_modrm(const uint8_t *modrm)
{
	unsigned int mode = modrm[0] >> 6;
	bool has_sib = mode != 3 && (modrm[0] & 7) == 4;

	if (mode == 2 || (mode == 0 && (modrm[has_sib] & 7) == 5))
		return 1 + has_sib + sizeof(int32_t);
	return 1 + has_sib + (mode == 1);
}

/*
 * The kernel takes the opcode after a VEX or EVEX prefix for the plain one with that number. So it
 * refuses some, and runs others as if they were jumps.
 */
static void decode_vector(const uint8_t *prefix, size_t before, struct instruction *instruction)
{
	size_t prefix_size = *prefix == 0xc5 ? 2 : *prefix == 0xc4 ? 3 : 4;
	unsigned int map = *prefix == 0xc5 ? 1 : prefix[1] & 7;
	uint8_t opcode = prefix[prefix_size];
	bool has_modrm = map != 1 || opcode != 0x77;
	bool has_immediate =
		map == 3 || (map == 1 && IS_AMONG(opcode, "\x70\x71\x72\x73\xc2\xc4\xc5\xc6"));

	instruction->size = before + prefix_size + 1 + has_immediate +
			    (has_modrm ? size_of_modrm(prefix + prefix_size + 1) : 0);
	instruction->refuses_probe |=
		is_refused(opcode) || (opcode & 0xf0) == 0x70 ||
		IS_AMONG(opcode, "\x0f\x90\x9d\xc2\xc3\xca\xcb\xe8\xe9\xeb\xff");
	if (map == 3)
		instruction->spoils_registers = IS_AMONG(opcode, "\x16\x17\x61");
	else if (map != 2)
		instruction->spoils_registers = IS_AMONG(opcode, "\x78\x79\x7e");
	/* Any but the arithmetic on vectors may write one. */
	if (map != 1 || IS_AMONG(opcode, "\x2c\x2d\x50\x78\x79\x7e\x93\xc5\xd7"))
		instruction->writes = SCRATCH_ALL;
}

bool x86_decode(struct decoder *decoder, const uint8_t *bytes, size_t size,
		struct instruction *instruction)
{
	bool is_64_bit = decoder->architecture == ARCHITECTURE_X86_64;
	uint8_t padded[2 * LONGEST_INSTRUCTION] = { 0 };
	const uint8_t *opcode = padded;

	memcpy(padded, bytes, size < LONGEST_INSTRUCTION ? size : LONGEST_INSTRUCTION);
	for (; IS_AMONG(*opcode, "\x26\x2e\x36\x3e\xf0\x64\x65\x66\x67\xf2\xf3"); opcode++)
		instruction->refuses_probe |= IS_AMONG(*opcode, "\x26\x2e\x36\x3e\xf0");
	if (IS_AMONG(*opcode, "\xc4\xc5\x62") && (is_64_bit || opcode[1] >= 0xc0)) {
		decode_vector(opcode, opcode - padded, instruction);
		return instruction->size <= size;
	}
	opcode += is_64_bit && (*opcode & 0xf0) == 0x40; /* REX */
	pthread_mutex_lock(&capstone_lock);

	bool is_known =
		capstone.cs_disasm_iter(decoder->handle, &bytes, &size,
					&(uint64_t){ instruction->address }, decoder->decoded);

	pthread_mutex_unlock(&capstone_lock);
	if (!is_known || decoder->decoded->size <= opcode - padded)
		return false;
	instruction->size = decoder->decoded->size;
	instruction->is_nop = decoder->decoded->id == X86_INS_NOP;
	instruction->refuses_probe |= is_refused(*opcode);

	/* Of those that take a lock, these leave in a register what was in memory. */
	instruction->spoils_registers =
		padded[0] != 0xf0 || IS_AMONG(opcode[0], "\x86\x87") ||
		(opcode[0] == 0x0f && IS_AMONG(opcode[1], "\xb0\xb1\xc0\xc1\xc7"));
	instruction->spoils_registers &= !instruction->is_nop;
	decode_flow(opcode, opcode - padded, instruction);
	decode_reference(decoder->decoded, is_64_bit, instruction);
	decode_scratch(decoder, instruction);
	return true;
}
