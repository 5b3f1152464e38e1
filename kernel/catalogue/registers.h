/*
 * A BPF program finds the arguments of a function or a system call in the saved registers, the
 * kernel's struct pt_regs. This says where. Only x86-64's are known: elsewhere nothing is found.
 */
#pragma once

#include "kernel/catalogue/event.h"

#define ARGUMENT_REGISTERS 6

struct named_register {
	int16_t offset;
	uint8_t size;
};

/* By its name in assembly, without the '%'. */
bool register_find(const char *name, size_t length, struct named_register *found);

/* These may be NO_REGISTER. @position is below ARGUMENT_REGISTERS. */
int16_t register_of_instruction(void);
int16_t register_of_syscall_argument(enum syscall_abi abi, unsigned int position);

/* Gives @event arg0 and the rest, as they are at a function's first instruction. */
bool kernel_event_add_function_arguments(struct kernel_event *event, bool is_32_bit);
