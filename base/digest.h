/*
 * A digest is a 64-bit number that stands for some bytes, to tell whether two descriptions are the
 * same. It is FNV-1a, and no defence against malice.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define DIGEST_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t digest_bytes(uint64_t digest, const void *data, size_t size)
{
	for (size_t i = 0; i < size; i++)
		/* NOLINTNEXTLINE(clang-analyzer-core.*): it cannot see the bytes of an integer. */
		digest = (digest ^ ((const uint8_t *)data)[i]) * 0x100000001b3;
	return digest;
}

static inline uint64_t digest_number(uint64_t digest, uint64_t number)
{
	return digest_bytes(digest, &number, sizeof(number));
}
