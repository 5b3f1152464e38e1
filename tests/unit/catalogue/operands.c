#include <stdio.h>
#include <string.h>

#include "base/scoped.h"
#include "kernel/catalogue/usdt-operand.h"
#include "tests/unit/catalogue/suites.h"

#ifdef __x86_64__
#include <asm/ptrace.h>

#define AT(name) offsetof(struct pt_regs, name)
#define NONE NO_REGISTER

/* From a copy with no terminator, so that a sanitizer sees any read past the end. */
static bool parse(const char *text, unsigned int address_size, struct usdt_operand *operand)
{
	size_t size = strlen(text);
	AUTO_FREE char *copy = malloc(size ? size : 1);

	ck_assert_ptr_nonnull(copy);
	for (size_t i = 0; i < size; i++)
		copy[i] = text[i];
	return usdt_operand_parse(copy, size, address_size, operand);
}

static const struct {
	const char *text;
	enum recipe_type type;
	int size; /* negative if signed */
	int base, index, scale;
	int64_t value;
	size_t symbol_length;
} readable[] = {
	{ "8@%rax", RECIPE_REGISTER, 8, AT(rax), NONE, 1, 0, 0 },
	{ "-4@%r12d", RECIPE_REGISTER, -4, AT(r12), NONE, 1, 0, 0 },
	{ "-2@%rsi", RECIPE_REGISTER, -2, AT(rsi), NONE, 1, 0, 0 },
	{ "1@%bh", RECIPE_REGISTER, 1, AT(rbx) + 1, NONE, 1, 0, 0 },
	{ "%rdi", RECIPE_REGISTER, -8, AT(rdi), NONE, 1, 0, 0 },
	{ "-4@$-7", RECIPE_CONSTANT, -4, NONE, NONE, 1, -7, 0 },
	{ "4@$-1", RECIPE_CONSTANT, 4, NONE, NONE, 1, UINT32_MAX, 0 },
	{ "-1@$0xff", RECIPE_CONSTANT, -1, NONE, NONE, 1, -1, 0 },
	{ "8@$0", RECIPE_CONSTANT, 8, NONE, NONE, 1, 0, 0 },
	{ "-4@-20(%rbp)", RECIPE_USER_MEMORY, -4, AT(rbp), NONE, 1, -20, 0 },
	{ "8@(%rsp)", RECIPE_USER_MEMORY, 8, AT(rsp), NONE, 1, 0, 0 },
	{ "2@16(%r8,%rcx,4)", RECIPE_USER_MEMORY, 2, AT(r8), AT(rcx), 4, 16, 0 },
	{ "8@(%rdx,%r15)", RECIPE_USER_MEMORY, 8, AT(rdx), AT(r15), 1, 0, 0 },
	{ "8@table(,%r9,8)", RECIPE_USER_MEMORY, 8, NONE, AT(r9), 8, 0, 5 },
	{ "-4@4+total(%rip)", RECIPE_USER_MEMORY, -4, NONE, NONE, 1, 4, 5 },
	{ "-4@count.1-8(%rip)", RECIPE_USER_MEMORY, -4, NONE, NONE, 1, -8, 7 },
};

START_TEST(an_operand_becomes_a_recipe)
{
	struct usdt_operand operand;
	const struct recipe *recipe = &operand.recipe;

	ck_assert_msg(parse(readable[_i].text, 8, &operand), "%s", readable[_i].text);
	ck_assert_int_eq(recipe->type, readable[_i].type);
	ck_assert_int_eq(recipe->is_signed ? -(int)recipe->size : (int)recipe->size,
			 readable[_i].size);
	ck_assert_int_eq(recipe->base, readable[_i].base);
	ck_assert_int_eq(recipe->index, readable[_i].index);
	ck_assert_int_eq(recipe->scale, readable[_i].scale);
	ck_assert_int_eq(recipe->value, readable[_i].value);
	ck_assert_uint_eq(operand.symbol_length, readable[_i].symbol_length);
}

START_TEST(an_operand_that_no_recipe_reads_exactly_is_refused)
{
	static const char *const unreadable[] = {
		"",
		"8@",
		"@%rax",
		"3@%rax",
		"16@%rax",
		"8f@%rax",
		"8@%xmm0",
		"8@%eax",
		"8@%raxx",
		"8@%fs:16",
		"8@$name",
		"8@$09",
		"8@$0x",
		"8@$18446744073709551616",
		"8@8(%rip)",
		"8@(%eax)",
		"8@(%rax",
		"8@()",
		"8@(%rax,%rbx,3)",
		"8@a+b(%rip)",
		"8@a-b(%rip)",
		"8@a@GOTOFF(%rbx)",
		"8@[sp, 8]",
		"8@4+",
	};
	struct usdt_operand operand;

	for (size_t i = 0; i < ARRAY_LENGTH(unreadable); i++)
		ck_assert_msg(!parse(unreadable[i], 8, &operand), "%s", unreadable[i]);
}

START_TEST(a_32_bit_program_addresses_memory_with_32_bit_registers)
{
	struct usdt_operand operand;

	ck_assert(parse("-4@8(%ebp)", 4, &operand));
	ck_assert_int_eq(operand.recipe.base, AT(rbp));
	ck_assert(!parse("-4@8(%rbp)", 4, &operand));
}

START_TEST(a_strange_operand_does_not_renumber_the_others)
{
	static const char *const expected[] = { "8@%rax", "8@[sp, 8]", "4@(%rax, %rbx)", "1@$2" };
	const char *rest = " 8@%rax  8@[sp, 8] 4@(%rax, %rbx) 1@$2 ";
	size_t size = strlen(rest);
	const char *operand;
	size_t length;

	for (size_t i = 0; i < ARRAY_LENGTH(expected); i++) {
		ck_assert(usdt_operand_next(&rest, &size, &operand, &length));
		ck_assert_uint_eq(length, strlen(expected[i]));
		ck_assert_mem_eq(operand, expected[i], length);
	}
	ck_assert(!usdt_operand_next(&rest, &size, &operand, &length));
}

void add_operand_tests(TCase *tests)
{
	tcase_add_loop_test(tests, an_operand_becomes_a_recipe, 0, ARRAY_LENGTH(readable));
	tcase_add_test(tests, an_operand_that_no_recipe_reads_exactly_is_refused);
	tcase_add_test(tests, a_32_bit_program_addresses_memory_with_32_bit_registers);
	tcase_add_test(tests, a_strange_operand_does_not_renumber_the_others);
}
#else
void add_operand_tests(TCase *tests)
{
	(void)tests;
	fputs("skipped: operands are read only on x86-64\n", stderr);
}
#endif
