/* SPDX-License-Identifier: MIT */
/*
 * How the macros of <tally/event.h> work. Nothing here is for programs to name, but all of it is
 * compiled into them, so it is ABI.
 *
 * A site caches what it has to do, under a stamp: the generation of the rules that this came from,
 * less a mode. Subtracting the stamp from the daemon's current generation therefore gives the mode
 * while the rules stand, and no mode at all once they have changed.
 */
#ifndef TALLY_SITE_H
#define TALLY_SITE_H

#include <stdint.h>

#pragma GCC system_header

#define TALLY_EVENT_API __attribute__((visibility("default")))

/* Skipping the PLT saves a jump, and keeps the dynamic linker off a signal handler's stack. */
#if __has_attribute(noplt)
#define TALLY_CALL_ __attribute__((nothrow, noplt))
#else
#define TALLY_CALL_ __attribute__((nothrow))
#endif

#ifdef __cplusplus
#define TALLY_CAST_(type, value) static_cast<type>(value)
extern "C" {
#else
#define TALLY_CAST_(type, value) ((type)(value))
#endif

union tally_value {
	int64_t as_signed;
	uint64_t as_unsigned;
	double as_double;
	const char *as_string;
};

/* With any other difference, a site calls tally_site_hit(). */
enum tally_site_mode {
	TALLY_SITE_IDLE,   /* no rule matches */
	TALLY_SITE_INLINE, /* add 1 to `cell` */
	TALLY_SITE_RANGE,  /* add 1 if a field is in the binding's range; or do as for the next */
	TALLY_SITE_FIELDS  /* call `emit` */
};

/*
 * How every binding starts. It is all zeros in one that is not just a range, and turns to zeros in
 * a child. Zeros pass any value, and then refuse the add.
 */
struct tally_range {
	uint64_t mask __attribute__((aligned(8)));
	uint64_t low;
	uint64_t span;
	uint64_t cell;
	uint32_t cpu_limit;
	uint32_t field;
};

struct tally_site;

/* Does what tally_site_emit() does. @rseq is glibc's __rseq_offset. */
typedef void tally_emit_function(struct tally_site *site, const union tally_value *fields,
				 long rseq);

struct tally_site {
	uint64_t stamp __attribute__((aligned(8)));
	uintptr_t cell __attribute__((aligned(8))); /* CPU 0's, or 0 */
	const struct tally_range *binding __attribute__((aligned(8)));
	tally_emit_function *emit __attribute__((aligned(8)));
	uint64_t missed __attribute__((aligned(8)));

	/* These two are relative to the site. The library sets the second, with the binding. */
	int32_t description;
	int32_t module;
};

/* A program or shared object. The first two members are its sites; the rest is the library's. */
struct tally_module {
	struct tally_site *begin;
	struct tally_site *end;
	struct tally_module *next;
	uintptr_t state;
	uintptr_t epoch;
	uintptr_t reserved[3];
};

/* At least the largest page that the architecture has. */
#if defined(__x86_64__) || defined(__i386__)
#define TALLY_PAGE_SIZE_ 4096
#else
#define TALLY_PAGE_SIZE_ 65536
#endif

/* Pages at a fixed place in the library, so that an event follows no pointer to reach them. */
struct tally_pages {
	/* The daemon's generation file is mapped over this page. */
	uint64_t generation __attribute__((aligned(TALLY_PAGE_SIZE_)));
	/* The kernel zeroes this page in a child, so no inline add passes until it attaches. */
	uint32_t cpu_limit __attribute__((aligned(TALLY_PAGE_SIZE_)));
};

TALLY_EVENT_API extern struct tally_pages tally_pages;

TALLY_EVENT_API void tally_module_open(struct tally_module *module) TALLY_CALL_;
TALLY_EVENT_API void tally_module_close(struct tally_module *module) TALLY_CALL_;

/* Counts the event, unless that takes its fields: then it returns 1. */
TALLY_EVENT_API int tally_site_hit(struct tally_site *site,
				   struct tally_module *module) TALLY_CALL_;
TALLY_EVENT_API void tally_site_emit(struct tally_site *site,
				     const union tally_value *fields) TALLY_CALL_;

/* The linker defines the first two. Being weak and hidden, each of these exists once per module. */
#define TALLY_PER_MODULE_ __attribute__((weak, visibility("hidden")))
extern struct tally_site __start_tally_sites[] TALLY_PER_MODULE_;
extern struct tally_site __stop_tally_sites[] TALLY_PER_MODULE_;
extern struct tally_module tally_this_module TALLY_PER_MODULE_;

#ifndef TALLY_NO_MODULE_
struct tally_module tally_this_module = { __start_tally_sites, __stop_tally_sites, 0, 0, 0,
					  { 0, 0, 0 } };

__attribute__((constructor(101))) static void tally_open_this_module_(void)
{
	tally_module_open(&tally_this_module);
}

__attribute__((destructor(101))) static void tally_close_this_module_(void)
{
	tally_module_close(&tally_this_module);
}
#endif

#ifdef __cplusplus
}
#endif

#define TALLY_INLINE_ extern __inline__ __attribute__((always_inline, gnu_inline))

/* `inline` keeps the compiler from taking the data directives below for a lot of code. */
#if __GNUC__ >= 9 || __clang_major__ >= 11
#define TALLY_ASM_ __asm__ __inline__
#else
#define TALLY_ASM_ __asm__
#endif

/* clang-format off */

#if defined(__x86_64__)
#define TALLY_SITE_ADDRESS_ "lea 8881b(%%rip), %0"
#elif defined(__i386__)
#define TALLY_SITE_ADDRESS_ "call 8883f\n8883: pop %0\nadd $8881b - 8883b, %0"
#elif defined(__aarch64__)
#define TALLY_SITE_ADDRESS_ "adrp %0, 8881b\nadd %0, %0, :lo12:8881b"
#elif defined(__arm__)
#define TALLY_SITE_ADDRESS_ \
	"b 8884f\n.balign 4\n8883: .long 8881b - .\n8884: adr r12, 8883b\nldr %0, [r12]\nadd %0, r12"
#define TALLY_SITE_CLOBBERS_ : "r12"
#elif defined(__riscv)
#define TALLY_SITE_ADDRESS_ "lla %0, 8881b"
#elif defined(__s390x__)
#define TALLY_SITE_ADDRESS_ "larl %0, 8881b"
#elif defined(__powerpc64__)
#define TALLY_SITE_ADDRESS_ "addis %0, 2, 8881b@toc@ha\naddi %0, %0, 8881b@toc@l"
#define TALLY_SITE_REGISTER_ "=b"
#else
#error "<tally/event.h> does not know how to take a site's address on this architecture"
#endif

#ifndef TALLY_SITE_CLOBBERS_
#define TALLY_SITE_CLOBBERS_
#endif
#ifndef TALLY_SITE_REGISTER_
#define TALLY_SITE_REGISTER_ "=r"
#endif
#if defined(__x86_64__) || defined(__i386__) || defined(__arm__) || defined(__aarch64__)
#define TALLY_SITE_LEVEL_ "%c1"
#else
#define TALLY_SITE_LEVEL_ "%1"
#endif

/*
 * The assembler makes the site, because a static variable would not do: C forbids one in an inline
 * function, and C++ shares it between modules. The "?" has the linker keep or discard the site
 * along with its function. Its first stamp, 1, gives no mode with any generation.
 *
 * A description is the level; the provider; "0" and the name; each field as a letter for its type
 * and its name; and an empty string. (The 0 makes a number of the name, which no macro can touch.)
 */
#define TALLY_DEFINE_SITE_(site, level, strings)				\
	TALLY_ASM_(".pushsection tally_descriptions, \"a?\"\n"			\
		   "8882: .byte " TALLY_SITE_LEVEL_ "\n"			\
		   strings ".byte 0\n"						\
		   ".popsection\n"						\
		   ".pushsection tally_sites, \"aw?\"\n"			\
		   ".balign 8\n"						\
		   "8881: .8byte 1, 0, 0, 0, 0\n"				\
		   ".4byte 8882b - 8881b, 0\n"				\
		   ".popsection\n"						\
		   TALLY_SITE_ADDRESS_						\
		   : TALLY_SITE_REGISTER_(site) : "n"(level) TALLY_SITE_CLOBBERS_)

/* glibc registers an rseq area for each thread since 2.35. */
#if defined(__x86_64__) && defined(__LP64__) && defined(__GLIBC__) && \
	(__GLIBC__ > 2 || __GLIBC_MINOR__ >= 35)
#define TALLY_HAS_RSEQ_ 1

/* Not volatile, so a loop works it out once. */
TALLY_INLINE_ const struct tally_pages *tally_find_pages_(void)
{
	const struct tally_pages *pages;

	/* Through the GOT, or the linker would copy the pages into the program. */
	__asm__("mov tally_pages@GOTPCREL(%%rip), %0" : "=r"(pages));
	return pages;
}

/* glibc's: from the thread pointer to the thread's rseq area. */
extern const long tally_rseq_offset_ __asm__("__rseq_offset") TALLY_EVENT_API;

/*
 * Called before the test for an idle site, where a loop will work it out once; the empty assembly
 * keeps it there. An add takes twice as long if it first has to load its area's address.
 */
TALLY_INLINE_ long tally_find_rseq_(void)
{
	long offset = tally_rseq_offset_;

	__asm__("" : "+r"(offset));
	return offset;
}

/*
 * Adds @amount to this CPU's copy of @cell in a restartable sequence. Or changes nothing and goes
 * to the first label: for a thread without rseq (its cpu_id, at 4, is negative), a CPU past the
 * limit, or an interruption. @add has the row's offset in rax, and ends with the add itself;
 * @after has its flags.
 * Each has sections of its own, so that --gc-sections can still drop an unused function.
 */
#define TALLY_RSEQ_(rseq, cpu_limit, cell, amount, add, after, ...)		\
	TALLY_ASM_ goto(".pushsection .data.rel.ro.tally.%=, \"aw?\"\n"		\
			".balign 32\n"						\
			"8885: .long 0, 0\n"					\
			".quad 8886f, 8887f - 8886f, 8888f\n"			\
			".popsection\n"						\
			"lea 8885b(%%rip), %%rax\n"				\
			"mov %%rax, %%fs:8(%0)\n"				\
			"8886: mov %%fs:4(%0), %%eax\n"				\
			"cmp %1, %%eax\n"					\
			"jae 8888f\n"						\
			"shl $7, %%eax\n"					\
			add							\
			"8887:\n"						\
			after							\
			".pushsection .text.tally.%=, \"ax?\"\n"		\
			".byte 0x0f, 0xb9, 0x3d\n" /* makes a trap of... */	\
			".long 0x53053053\n" /* ...glibc's signature */		\
			"8888: " TALLY_RSEQ_LEAVE_				\
			"jmp %l4\n"						\
			".popsection"						\
			:							\
			: "r"(rseq), "m"(cpu_limit), cell, "er"(amount)		\
			: "rax", "r11", "cc"					\
			: __VA_ARGS__)

/* Clears rseq_cs, because the kernel would go on reading the descriptor even after dlclose(). */
#define TALLY_RSEQ_LEAVE_ "movq $0, %%fs:8(%0)\n"

/* For a cell that is good if the limit, which is read after it, is not 0. */
#define TALLY_RSEQ_ADD_(rseq, cpu_limit, cell, amount, after, ...)		\
	TALLY_RSEQ_(rseq, cpu_limit, "r"(cell), amount,				\
		    "addq %3, (%2, %%rax)\n", after, __VA_ARGS__)

/* For one that is good if it is not 0, and is read after the limit. */
#define TALLY_RSEQ_ADD_SITE_(rseq, cpu_limit, cell, refused)			\
	TALLY_RSEQ_(rseq, cpu_limit, "m"(cell), 1,				\
		    "mov %2, %%r11\n"						\
		    "test %%r11, %%r11\n"					\
		    "jz 8888f\n"						\
		    "addq %3, (%%r11, %%rax)\n", TALLY_RSEQ_LEAVE_, refused)

/* clang-format on */

/*
 * Compilers fold a plain load into the subtraction, but not an atomic one. Whichever stamp it
 * finds is right, or stale.
 */
#ifdef __SANITIZE_THREAD__
#define TALLY_STAMP_(site) __atomic_load_n(&(site)->stamp, __ATOMIC_RELAXED)
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define TALLY_STAMP_(site) __atomic_load_n(&(site)->stamp, __ATOMIC_RELAXED)
#endif
#endif
#ifndef TALLY_STAMP_
#define TALLY_STAMP_(site) ((site)->stamp)
#endif

/*
 * Does all that an event can do without its fields. Returns TALLY_SITE_IDLE if that was all, or
 * else what to do with them.
 */
TALLY_INLINE_ uint64_t tally_site_begin_(struct tally_site *site, long rseq, int has_fields,
					 int has_integer)
{
	const struct tally_pages *pages = tally_find_pages_();
	uint64_t generation = __atomic_load_n(&pages->generation, __ATOMIC_RELAXED);
	uint64_t mode = generation - TALLY_STAMP_(site);

	if (__builtin_expect(mode == TALLY_SITE_IDLE, 1))
		return TALLY_SITE_IDLE;
	if (__builtin_expect(mode == TALLY_SITE_INLINE, 1)) {
		TALLY_RSEQ_ADD_SITE_(rseq, pages->cpu_limit, site->cell, refused);
		return TALLY_SITE_IDLE;
	}
	if (has_integer && __builtin_expect(mode == TALLY_SITE_RANGE, 1))
		return TALLY_SITE_RANGE;
	if (has_fields && __builtin_expect(mode == TALLY_SITE_FIELDS, 1))
		return TALLY_SITE_FIELDS;
refused:
	return tally_site_hit(site, &tally_this_module) && has_fields ? TALLY_SITE_FIELDS
								      : TALLY_SITE_IDLE;
}

#ifdef __clang__
__attribute__((no_sanitize("cfi-icall")))
#endif
TALLY_INLINE_ void
tally_site_finish_(struct tally_site *site, long rseq, int is_range,
		   const union tally_value *fields, int count)
{
	if (count && __builtin_expect(is_range, 1)) {
		const struct tally_range *range = __atomic_load_n(&site->binding, __ATOMIC_RELAXED);
		uint64_t value = fields[count > 1 ? range->field : 0].as_unsigned;

		if (__builtin_expect((value & range->mask) - range->low <= range->span, 1))
			TALLY_RSEQ_ADD_(rseq, range->cpu_limit,
					__atomic_load_n(&range->cell, __ATOMIC_RELAXED), 1,
					TALLY_RSEQ_LEAVE_, refused);
		return;
	}
refused:
	__atomic_load_n(&site->emit, __ATOMIC_RELAXED)(site, fields, rseq);
}

#else

TALLY_INLINE_ long tally_find_rseq_(void)
{
	return 0;
}

TALLY_INLINE_ uint64_t tally_site_begin_(struct tally_site *site, long rseq, int has_fields,
					 int has_integer)
{
	uint64_t generation = __atomic_load_n(&tally_pages.generation, __ATOMIC_RELAXED);

	(void)rseq, (void)has_integer;
	if (__builtin_expect(generation == __atomic_load_n(&site->stamp, __ATOMIC_RELAXED), 1))
		return TALLY_SITE_IDLE;
	return tally_site_hit(site, &tally_this_module) && has_fields ? TALLY_SITE_FIELDS
								      : TALLY_SITE_IDLE;
}

TALLY_INLINE_ void tally_site_finish_(struct tally_site *site, long rseq, int is_range,
				      const union tally_value *fields, int count)
{
	(void)rseq, (void)is_range, (void)count;
	tally_site_emit(site, fields);
}

#endif

/* clang-format off */

/*
 * The arguments come twice. The name is taken from a copy that no macro has touched, and the fields
 * from one that was expanded first, so that a value may itself hold an event, as in a lambda.
 */
#define TALLY_NAME_(name, ...) #name
#define TALLY_SITE_(level, provider, name, ...)						\
	TALLY_SITE_WITH_(level, provider, name, TALLY_COUNT_(__VA_ARGS__), __VA_ARGS__, ~)
#define TALLY_SITE_WITH_(level, provider, name, count, expanded_name, ...)		\
	do {										\
		struct tally_site *tally_site_;						\
		long tally_rseq_ = tally_find_rseq_();					\
		uint64_t tally_mode_;							\
											\
		TALLY_DEFINE_SITE_(tally_site_, level,					\
				   ".asciz \"" provider "\", \"" name "\"\n"		\
				   TALLY_EACH_(count, TALLY_DESCRIBE_, __VA_ARGS__));	\
		tally_mode_ = tally_site_begin_(tally_site_, tally_rseq_, (count) > 0,	\
				TALLY_EACH_(count, TALLY_OR_INTEGER_, __VA_ARGS__) 0);	\
		if (tally_mode_ != TALLY_SITE_IDLE) {					\
			union tally_value tally_values_[(count) + !(count)];		\
											\
			TALLY_EACH_(count, TALLY_STORE_, __VA_ARGS__)			\
			tally_site_finish_(tally_site_, tally_rseq_,			\
				tally_mode_ == TALLY_SITE_RANGE, tally_values_, count);	\
		}									\
	} while (0)

/* The stores and the call are one expression, so that the C++ string behind a c_str() lasts. */
#define TALLY_STORE_(count, rest, field) \
	(void)(tally_values_[(count) - (rest)].TALLY_ASSIGNMENT_ field),
#define TALLY_ASSIGNMENT_(is_integer, description, ...) __VA_ARGS__
#define TALLY_DESCRIBE_(count, rest, field) ".asciz \"" TALLY_DESCRIPTION_ field "\"\n"
#define TALLY_DESCRIPTION_(is_integer, description, ...) description
#define TALLY_OR_INTEGER_(count, rest, field) TALLY_IS_INTEGER_ field |
#define TALLY_IS_INTEGER_(is_integer, ...) is_integer

#define TALLY_COUNT_(...) \
	TALLY_PICK_(__VA_ARGS__, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, ~)
#define TALLY_PICK_(name, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, count, ...) count

#define TALLY_EACH_(count, m, ...) TALLY_EACH_##count##_(count, m, __VA_ARGS__)
#define TALLY_EACH_0_(n, m, ...)
#define TALLY_EACH_1_(n, m, field, ...) m(n, 1, field)
#define TALLY_EACH_2_(n, m, field, ...) m(n, 2, field) TALLY_EACH_1_(n, m, __VA_ARGS__)
#define TALLY_EACH_3_(n, m, field, ...) m(n, 3, field) TALLY_EACH_2_(n, m, __VA_ARGS__)
#define TALLY_EACH_4_(n, m, field, ...) m(n, 4, field) TALLY_EACH_3_(n, m, __VA_ARGS__)
#define TALLY_EACH_5_(n, m, field, ...) m(n, 5, field) TALLY_EACH_4_(n, m, __VA_ARGS__)
#define TALLY_EACH_6_(n, m, field, ...) m(n, 6, field) TALLY_EACH_5_(n, m, __VA_ARGS__)
#define TALLY_EACH_7_(n, m, field, ...) m(n, 7, field) TALLY_EACH_6_(n, m, __VA_ARGS__)
#define TALLY_EACH_8_(n, m, field, ...) m(n, 8, field) TALLY_EACH_7_(n, m, __VA_ARGS__)
#define TALLY_EACH_9_(n, m, field, ...) m(n, 9, field) TALLY_EACH_8_(n, m, __VA_ARGS__)
#define TALLY_EACH_10_(n, m, field, ...) m(n, 10, field) TALLY_EACH_9_(n, m, __VA_ARGS__)
#define TALLY_EACH_11_(n, m, field, ...) m(n, 11, field) TALLY_EACH_10_(n, m, __VA_ARGS__)
#define TALLY_EACH_12_(n, m, field, ...) m(n, 12, field) TALLY_EACH_11_(n, m, __VA_ARGS__)
#define TALLY_EACH_13_(n, m, field, ...) m(n, 13, field) TALLY_EACH_12_(n, m, __VA_ARGS__)
#define TALLY_EACH_14_(n, m, field, ...) m(n, 14, field) TALLY_EACH_13_(n, m, __VA_ARGS__)
#define TALLY_EACH_15_(n, m, field, ...) m(n, 15, field) TALLY_EACH_14_(n, m, __VA_ARGS__)
#define TALLY_EACH_16_(n, m, field, ...) m(n, 16, field) TALLY_EACH_15_(n, m, __VA_ARGS__)

/* clang-format on */

#endif
