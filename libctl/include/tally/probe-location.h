/* SPDX-License-Identifier: MIT */
#ifndef TALLY_PROBE_LOCATION_H
#define TALLY_PROBE_LOCATION_H

#include <tally/api.h>

/*
 * Where a probe goes, with the names, arguments and results of liblttng-ctl. A location needs no
 * handle: making one gives NULL on failure, and tally_errmsg(NULL, tally_errno(NULL)) says why.
 */

struct tally_kernel_probe_location;
struct tally_userspace_probe_location;
struct tally_userspace_probe_location_lookup_method;

enum tally_kernel_probe_location_type {
	TALLY_KERNEL_PROBE_LOCATION_TYPE_UNKNOWN = -1,
	TALLY_KERNEL_PROBE_LOCATION_TYPE_SYMBOL_OFFSET = 0,
	TALLY_KERNEL_PROBE_LOCATION_TYPE_ADDRESS = 1
};

enum tally_kernel_probe_location_status {
	TALLY_KERNEL_PROBE_LOCATION_STATUS_OK = 0,
	TALLY_KERNEL_PROBE_LOCATION_STATUS_INVALID = -1
};

enum tally_userspace_probe_location_type {
	TALLY_USERSPACE_PROBE_LOCATION_TYPE_UNKNOWN = -1,
	TALLY_USERSPACE_PROBE_LOCATION_TYPE_FUNCTION = 0,
	TALLY_USERSPACE_PROBE_LOCATION_TYPE_TRACEPOINT = 1
};

/** @offset bytes into the kernel's function @symbol. The caller destroys it. */
TALLY_API struct tally_kernel_probe_location *
tally_kernel_probe_location_symbol_create(const char *symbol, uint64_t offset);

/** An instruction of the kernel. The caller destroys it. */
TALLY_API struct tally_kernel_probe_location *
tally_kernel_probe_location_address_create(uint64_t address);

/** Frees @location. Rules made from it have their own copy. */
TALLY_API void tally_kernel_probe_location_destroy(struct tally_kernel_probe_location *location);

/** UNKNOWN for NULL. */
TALLY_API enum tally_kernel_probe_location_type
tally_kernel_probe_location_get_type(const struct tally_kernel_probe_location *location);

/** Borrowed from @location; NULL for an address. */
TALLY_API const char *
tally_kernel_probe_location_symbol_get_name(const struct tally_kernel_probe_location *location);

/** INVALID for an address. */
TALLY_API enum tally_kernel_probe_location_status
tally_kernel_probe_location_symbol_get_offset(const struct tally_kernel_probe_location *location,
					      uint64_t *offset);

/** INVALID for a symbol. */
TALLY_API enum tally_kernel_probe_location_status
tally_kernel_probe_location_address_get_address(const struct tally_kernel_probe_location *location,
						uint64_t *address);

/** By ELF's symbol tables, which is the only way to find a function. */
TALLY_API struct tally_userspace_probe_location_lookup_method *
tally_userspace_probe_location_lookup_method_function_elf_create(void);

/** By the notes of <sys/sdt.h>, which is the only way to find a USDT probe. */
TALLY_API struct tally_userspace_probe_location_lookup_method *
tally_userspace_probe_location_lookup_method_tracepoint_sdt_create(void);

/** For a method that no location has taken. */
TALLY_API void tally_userspace_probe_location_lookup_method_destroy(
	struct tally_userspace_probe_location_lookup_method *method);

/**
 * The entry of @function in the program or library @path, which is made absolute as by
 * tally_event_rule_create_probe(). On success it takes @method, which may be NULL. The caller
 * destroys the location.
 */
TALLY_API struct tally_userspace_probe_location *tally_userspace_probe_location_function_create(
	const char *path, const char *function,
	struct tally_userspace_probe_location_lookup_method *method);

/** Likewise, every site of the USDT probe @provider:@probe. */
TALLY_API struct tally_userspace_probe_location *tally_userspace_probe_location_tracepoint_create(
	const char *path, const char *provider, const char *probe,
	struct tally_userspace_probe_location_lookup_method *method);

/** Frees @location. Rules made from it have their own copy. */
TALLY_API void
tally_userspace_probe_location_destroy(struct tally_userspace_probe_location *location);

/** UNKNOWN for NULL. */
TALLY_API enum tally_userspace_probe_location_type
tally_userspace_probe_location_get_type(const struct tally_userspace_probe_location *location);

/** Absolute, and borrowed from @location; NULL for a USDT probe. */
TALLY_API const char *tally_userspace_probe_location_function_get_binary_path(
	const struct tally_userspace_probe_location *location);

/** Borrowed from @location; NULL for a USDT probe. */
TALLY_API const char *tally_userspace_probe_location_function_get_function_name(
	const struct tally_userspace_probe_location *location);

/** Absolute, and borrowed from @location; NULL for a function. */
TALLY_API const char *tally_userspace_probe_location_tracepoint_get_binary_path(
	const struct tally_userspace_probe_location *location);

/** Borrowed from @location; NULL for a function. */
TALLY_API const char *tally_userspace_probe_location_tracepoint_get_provider_name(
	const struct tally_userspace_probe_location *location);

/** Borrowed from @location; NULL for a function. */
TALLY_API const char *tally_userspace_probe_location_tracepoint_get_probe_name(
	const struct tally_userspace_probe_location *location);

#endif
