#include "kernel/catalogue/return-hazards.h"

#include <sys/param.h>

#include "base/text.h"
#include "rules/pattern.h"

#define IS_AMONG(name, ...) is_among(name, (const char *const[]){ __VA_ARGS__, NULL })

static bool is_among(const char *name, const char *const *patterns)
{
	for (; *patterns; patterns++)
		if (pattern_matches(*patterns, name))
			return true;
	return false;
}

/* These keep their return address, look at it, or leave by another. */
static bool uses_return_address(const char *name)
{
	return IS_AMONG(name, "*setjmp*", "*longjmp*", "*vfork", "*clone", "*clone3", "*etcontext",
			"*swapcontext", "*_fcontext", "_Unwind_*", "__cxa_*throw", "*mcount",
			"__fentry__", "dl*open", "dl*sym", "*backtrace", "_dl_runtime_*",
			"__restore*", "_start");
}

/* libc's functions for strings and memory jump to the CPU's own version, and call nothing back. */
static bool cannot_throw(const struct program_file *file, const char *name)
{
	array_for_each (symbol, &file->symbols)
		if (symbol->is_defined && starts_with(symbol->name, "__libc_start_main"))
			return IS_AMONG(name, "calloc", "mem*", "stp*", "str*", "wcs*", "wmem*");
	return false;
}

static enum hazard hazard_of_symbol(const struct symbol *symbol)
{
	if (IS_AMONG(symbol->name, "__gxx_personality_*", "__cxa_throw*", "*rust_eh_personality*",
		     "*rust_begin_unwind*", "_Unwind_RaiseException*", "__gnat_personality_*",
		     "__gnu_objc_personality_*"))
		return HAZARD_EXCEPTIONS;
	if (symbol->is_defined)
		return HAZARD_NONE;
	if (starts_with(symbol->name, "__gcc_personality_"))
		return HAZARD_EXCEPTIONS; /* as when a thread is cancelled */
	if (IS_AMONG(symbol->name, "swapcontext*", "setcontext*", "*jump_fcontext*"))
		return HAZARD_COROUTINES;
	if (starts_with(symbol->name, "sigaltstack"))
		return HAZARD_SIGNAL_STACK;
	return IS_AMONG(symbol->name, "dl*open*", "dl*sym*") ? HAZARD_UNKNOWN_CODE : HAZARD_NONE;
}

static bool needs_unknown_library(const struct program_file *file)
{
	GElf_Shdr header;
	Elf_Data *entries = elf_getdata(section_by_type(file->elf, SHT_DYNAMIC, &header), NULL);
	GElf_Dyn entry;

	for (int i = 0; gelf_getdyn(entries, i, &entry) && entry.d_tag != DT_NULL; i++)
		if (entry.d_tag == DT_NEEDED &&
		    !IS_AMONG(elf_strptr(file->elf, header.sh_link, entry.d_un.d_val) ?: "",
			      "libc.so*", "libc.musl*", "libm.so*", "libpthread.so*", "librt.so*",
			      "libdl.so*", "ld-*", "libatomic.so*", "libtally.so*"))
			return true;
	return false;
}

struct hazards hazards_find(const struct program_file *file, const char *name)
{
	struct hazards found = { .worst = needs_unknown_library(file) ? HAZARD_UNKNOWN_CODE
								      : HAZARD_NONE };

	array_for_each (symbol, &file->symbols) {
		enum hazard hazard = hazard_of_symbol(symbol);

		found.worst = MIN(found.worst, hazard);
		found.has_signal_stack |= hazard == HAZARD_SIGNAL_STACK;
	}
	/* As from the comparison that a C++ program gives to qsort. */
	if (program_file_is_library(file) && !cannot_throw(file, name))
		found.worst = MIN(found.worst, HAZARD_LIBRARY);
	if (uses_return_address(name))
		found.worst = HAZARD_OWN_RETURN_ADDRESS;
	return found;
}

const char *hazard_describe(enum hazard hazard)
{
	static const char *const words[] = {
		[HAZARD_OWN_RETURN_ADDRESS] = "the function uses its return address",
		[HAZARD_EXCEPTIONS] = "an exception could not be thrown through it",
		[HAZARD_COROUTINES] = "the program switches stacks",
		[HAZARD_LIBRARY] = "the library's users could not throw an exception through it",
		[HAZARD_SIGNAL_STACK] = "the program handles signals on another stack",
		[HAZARD_UNKNOWN_CODE] =
			"the program's libraries may unwind the stack, switch it or read it",
	};

	return words[hazard];
}

/* Whoever provides them, these two throw nothing, call nothing back and cannot be cancelled. */
static bool returns_outside_handlers(const char *name)
{
	return IS_AMONG(name, "free", "malloc", "calloc", "realloc", "strdup", "strndup", "_ZdlPv*",
			"_ZdaPv*", "pthread_*lock", "pthread_cond_signal", "pthread_cond_broadcast",
			"_ZNSt18condition_variable10notify_*", "strtol", "strtoul", "strtoll",
			"strtoull", "strtod", "snprintf", "vsnprintf", "strcasecmp", "strncasecmp");
}

static bool returns_in_handlers_too(const char *name)
{
	return IS_AMONG(name, "memcpy", "memmove", "memset", "memcmp", "memchr", "bcmp", "strlen",
			"strcmp", "strncmp", "strchr", "strrchr", "strstr", "strcpy", "munmap",
			"sem_post", "time", "clock_gettime");
}

/* These can be cancelled, but no library of coroutines takes them over. */
static bool is_of_stdio(const char *name)
{
	return IS_AMONG(name, "printf", "fprintf", "vprintf", "vfprintf", "__*printf_chk", "puts",
			"fputs", "putchar", "putc", "fputc", "fwrite", "fflush", "fclose");
}

/* The kernel takes an outer call for dead when a handler on a higher stack makes another. */
bool hazards_spare_import(struct hazards hazards, const char *import)
{
	return returns_outside_handlers(import) ||
	       (returns_in_handlers_too(import) && !hazards.has_signal_stack) ||
	       (is_of_stdio(import) && hazards.worst >= HAZARD_SIGNAL_STACK);
}
