/*
 * A tag is a number that stands for a directory. It is made of the inode and the path, since
 * containers repeat paths and file systems reuse inodes.
 *
 * A process can leave one to its descendants, even to those that are given a new environment. It
 * goes in the soft RLIMIT_LOCKS, which Linux passes on and has not enforced since 2.4.
 */
#pragma once

#include <stdint.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* FNV-1a's step. */
static inline uint64_t directory_tag_mix(uint64_t tag, uint64_t number)
{
	return (tag ^ number) * 0x100000001b3;
}

/* @path is absolute. 0 if it is not there; otherwise *@state has its stat(). */
static inline uint64_t directory_tag(const char *path, struct stat *state)
{
	if (stat(path, state) < 0)
		return 0;

	uint64_t tag = directory_tag_mix(directory_tag_mix(0, state->st_dev), 0);

	tag = directory_tag_mix(tag, state->st_ino);
	/* So "./" and a last slash make no difference. */
	for (; *path; path++)
		if (*path != '/' && *path != '.')
			tag = directory_tag_mix(tag, (unsigned char)*path);
	return tag;
}

/* It does nothing under a hard limit. */
static inline void directory_tag_leave(const char *path)
{
	struct stat state;
	struct rlimit limit = { directory_tag(path, &state), RLIM_INFINITY };
	struct rlimit own;

	if (limit.rlim_cur && getrlimit(RLIMIT_LOCKS, &own) == 0 && own.rlim_max == RLIM_INFINITY)
		(void)setrlimit(RLIMIT_LOCKS, &limit);
}

/* 0 if there is none, or the program is setuid. Nobody sets a real limit so high. */
static inline uint64_t directory_tag_inherited(void)
{
	struct rlimit limit;

	return !getauxval(AT_SECURE) && getrlimit(RLIMIT_LOCKS, &limit) == 0 &&
			       limit.rlim_cur > UINT32_MAX && limit.rlim_cur != RLIM_INFINITY
		       ? limit.rlim_cur
		       : 0;
}
