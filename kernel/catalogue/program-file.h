/*
 * A program file is an executable or a shared library that is to be probed. This opens it, reads
 * it by address, and keeps the sites that are found in it. Nothing in the file is trusted.
 */
#pragma once

#include "kernel/catalogue/debug-file.h"
#include "kernel/catalogue/selection.h"
#include "kernel/catalogue/symbols.h"

/* A word that the loader writes. */
struct relocation {
	uint64_t address;
	uint64_t value;     /* an address in this file, or 0 */
	const char *import; /* the symbol that the loader looks up for a word of the GOT; or NULL */
	bool is_of_plt;     /* and so may be bound only at the first call */
};

struct program_file {
	struct selection *selection;
	const struct probe_location *location;
	Elf *elf;
	enum architecture architecture;
	unsigned int address_size;
	uint64_t size;
	uint64_t entry;
	bool is_movable;

	struct debug_files debug;
	struct symbols symbols;

	/* These are made when they are first needed. */
	struct decoder *decoder;
	struct references *references;
	ARRAY(struct relocation) relocations; /* by address */
	bool has_relocations;
};

/* The selection's list gets the descriptor. The caller closes @file, whatever the result. */
enum catalogue_status program_file_open(struct program_file *file);
void program_file_close(struct program_file *file);

/* The one with @flag, PF_R, PF_W or PF_X, that has @address in the file. */
bool program_file_find_segment(const struct program_file *file, uint64_t address, uint32_t flag,
			       GElf_Phdr *segment);

/* Where in the file @address is, in a segment that has @flag. 0 if it is in none. */
uint64_t program_file_offset(const struct program_file *file, uint64_t address, uint32_t flag);

/* Reads up to @size bytes, as far as their segment goes, and says how many. */
size_t program_file_read(const struct program_file *file, uint64_t address, void *to, size_t size);

/* Of the entry with @tag in the dynamic section, or 0. */
uint64_t program_file_dynamic_value(const struct program_file *file, int64_t tag);

bool program_file_is_library(const struct program_file *file);
bool program_file_binds_lazily(const struct program_file *file);

/* False without memory. Pointers are read only after this. */
bool program_file_load_relocations(struct program_file *file);

/* NULL if the loader leaves the word at @address alone. */
const struct relocation *program_file_find_relocation(const struct program_file *file,
						      uint64_t address);

/* The address in this file that a pointer at @address has once it is loaded, or 0. */
uint64_t program_file_read_pointer(const struct program_file *file, uint64_t address);

/* Adds an event with no fields for the instruction at @address. NULL in @event if it has one. */
enum catalogue_status program_file_add_site(struct program_file *file, const char *provider,
					    uint64_t address, struct kernel_event **event);

/* The error is the file's path and then the words. */
#define program_file_fail(file, status, format, ...)                                          \
	selection_fail((file)->selection, status, "'%.400s' " format, (file)->location->path, \
		       ##__VA_ARGS__)

#define program_file_fail_too_many(file)            \
	program_file_fail(file, CATALOGUE_BAD_FILE, \
			  "has more than the %d sites that a probe can have", LIMIT_SITES)

/* Each adds an event for each site of the probe at the file's location. */
enum catalogue_status function_add_sites(struct program_file *file);
enum catalogue_status usdt_add_sites(struct program_file *file);

/* function_add_sites() is one of these two. The functions of a glob share their @info. */
struct debug_info;
bool function_is_glob(const struct program_file *file);
enum catalogue_status function_add_glob_sites(struct program_file *file);
enum catalogue_status function_add_named_sites(struct program_file *file, struct debug_info *info);
