/* How wide the kernel's integer types are, and whether they are signed, by their names in C. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct kernel_types;

struct integer_type {
	uint32_t size;
	bool is_signed;
	bool is_long; /* or a pointer: a 32-bit program's is half as wide */
};

/* From the kernel's BTF. Without that, it knows only C's own types. NULL without memory. */
struct kernel_types *kernel_types_load(void);
void kernel_types_free(struct kernel_types *types);

/* For a type as tracefs spells it, such as "const umode_t". False if it is no known integer. */
bool kernel_types_find(const struct kernel_types *types, const char *name,
		       struct integer_type *type);
