#include "kernel/catalogue/registers.h"

#include <string.h>

#include "base/scoped.h"
#include "kernel/catalogue/selection.h"

#ifdef __x86_64__
#define ARE_KNOWN true
#else
#define ARE_KNOWN false
#endif

/* In the order of x86-64's struct pt_regs. */
enum {
	R15,
	R14,
	R13,
	R12,
	BP,
	BX,
	R11,
	R10,
	R9,
	R8,
	AX,
	CX,
	DX,
	SI,
	DI,
	IP = 16,
	SP = 19
};

/* The names of a register's low 8, 4, 2 and 1 bytes, and of its second byte. */
static const char *const names[][5] = {
	[AX] = { "rax", "eax", "ax", "al", "ah" },
	[BX] = { "rbx", "ebx", "bx", "bl", "bh" },
	[CX] = { "rcx", "ecx", "cx", "cl", "ch" },
	[DX] = { "rdx", "edx", "dx", "dl", "dh" },
	[SI] = { "rsi", "esi", "si", "sil" },
	[DI] = { "rdi", "edi", "di", "dil" },
	[BP] = { "rbp", "ebp", "bp", "bpl" },
	[SP] = { "rsp", "esp", "sp", "spl" },
	[R8] = { "r8", "r8d", "r8w", "r8b" },
	[R9] = { "r9", "r9d", "r9w", "r9b" },
	[R10] = { "r10", "r10d", "r10w", "r10b" },
	[R11] = { "r11", "r11d", "r11w", "r11b" },
	[R12] = { "r12", "r12d", "r12w", "r12b" },
	[R13] = { "r13", "r13d", "r13w", "r13b" },
	[R14] = { "r14", "r14d", "r14w", "r14b" },
	[R15] = { "r15", "r15d", "r15w", "r15b" },
	[IP] = { "rip" },
};

static int16_t offset_of(size_t index)
{
	return (int16_t)(ARE_KNOWN ? (int)(index * sizeof(uint64_t)) : NO_REGISTER);
}

bool register_find(const char *name, size_t length, struct named_register *found)
{
	static const struct named_register parts[] = {
		{ 0, 8 }, { 0, 4 }, { 0, 2 }, { 0, 1 }, { 1, 1 }
	};

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
		for (size_t part = 0; part < ARRAY_LENGTH(parts); part++) {
			const char *known = names[i][part];

			if (!known || strlen(known) != length || memcmp(known, name, length) != 0)
				continue;
			found->offset = (int16_t)(offset_of(i) + parts[part].offset);
			found->size = parts[part].size;
			return ARE_KNOWN;
		}
	}
	return false;
}

int16_t register_of_instruction(void)
{
	return offset_of(IP);
}

int16_t register_of_syscall_argument(enum syscall_abi abi, unsigned int position)
{
	static const uint8_t registers[SYSCALL_ABI_COUNT][ARGUMENT_REGISTERS] = {
		[SYSCALL_ABI_NATIVE] = { DI, SI, DX, R10, R8, R9 },
		[SYSCALL_ABI_COMPAT] = { BX, CX, DX, SI, DI, BP },
	};

	return offset_of(registers[abi][position]);
}

static struct recipe function_argument(unsigned int position, bool is_32_bit)
{
	static const uint8_t registers[ARGUMENT_REGISTERS] = { DI, SI, DX, CX, R8, R9 };
	struct recipe recipe = { .is_signed = true, .index = NO_REGISTER };

	if (is_32_bit) { /* on the stack, above the return address */
		recipe.type = RECIPE_USER_MEMORY;
		recipe.size = sizeof(int32_t);
		recipe.base = offset_of(SP);
		recipe.value = (int64_t)recipe.size * (position + 1);
	} else {
		recipe.type = RECIPE_REGISTER;
		recipe.size = sizeof(int64_t);
		recipe.base = offset_of(registers[position]);
	}
	return recipe;
}

bool kernel_event_add_function_arguments(struct kernel_event *event, bool is_32_bit)
{
	for (unsigned int i = 0; ARE_KNOWN && i < ARGUMENT_REGISTERS; i++)
		if (!kernel_event_add_argument(event, i, function_argument(i, is_32_bit)))
			return false;
	return true;
}
