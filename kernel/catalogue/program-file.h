/* An executable or a shared library that is to be probed. Nothing in it is trusted. */
#pragma once

#include <gelf.h>

#include "kernel/catalogue/selection.h"

struct program_file {
	struct selection *selection;
	const struct probe_location *location;
	Elf *elf;
	unsigned int address_size;
	uint64_t size;
};

/* The selection's list gets the descriptor. The caller closes @file, whatever the result. */
enum catalogue_status program_file_open(struct program_file *file);
void program_file_close(struct program_file *file);

/* Where in the file @address is, in a segment that has @flag: PF_X or PF_W. 0 if it is in none. */
uint64_t program_file_offset(const struct program_file *file, uint64_t address, uint32_t flag);

/* Adds an event with no fields for the instruction at @address. NULL in @event if it has one. */
enum catalogue_status program_file_add_site(struct program_file *file, const char *provider,
					    uint64_t address, struct kernel_event **event);

/* The error is the file's path and then the words. */
#define program_file_fail(file, status, format, ...)                                          \
	selection_fail((file)->selection, status, "'%.400s' " format, (file)->location->path, \
		       ##__VA_ARGS__)
