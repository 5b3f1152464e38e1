#include "libctl/control/snapshot/file.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "base/replace-file.h"
#include "libctl/control/map/verify.h"
#include "proto/control.pb-c.h"
#include "proto/fixed-limits.h"
#include "proto/message.h"

#define MAGIC "TALLYSNP"
#define FORMAT_VERSION 1

/* The numbers are little-endian. Every version starts with the first two members. */
struct header {
	char magic[8];
	uint32_t version;
	uint32_t checksum; /* CRC-32 of the body */
	uint64_t length;   /* of the body */
};

_Static_assert(sizeof(struct header) == 24, "the header has no padding");

static uint32_t checksum(const uint8_t *body, size_t length)
{
	return (uint32_t)crc32_z(0, body, length);
}

enum tally_error snapshot_file_save(const Rpc__Snapshot *snapshot, const char *path,
				    struct fault *failure)
{
	size_t length = rpc__snapshot__get_packed_size(snapshot);
	AUTO_FREE struct header *header = malloc(sizeof(*header) + length);

	if (!header)
		return failure_set_plain(failure, TALLY_ERR_NO_MEMORY);
	uint8_t *body = (uint8_t *)(header + 1);

	rpc__snapshot__pack(snapshot, body);
	*header = (struct header){ .version = htole32(FORMAT_VERSION),
				   .checksum = htole32(checksum(body, length)),
				   .length = htole64(length) };
	memcpy(header->magic, MAGIC, sizeof(header->magic));

	int err = replace_file(path, header, sizeof(*header) + length);

	if (err)
		return failure_set(failure, error_from_errno(-err), "cannot write %s: %s", path,
				   strerror(-err));
	return TALLY_OK;
}

static enum tally_error fail_to_read(struct fault *failure, const char *path)
{
	int cause = errno;

	return failure_set(failure, error_from_errno(cause), "cannot read %s: %s", path,
			   strerror(cause));
}

static enum tally_error fail_as_corrupt(struct fault *failure, const char *path, const char *fault)
{
	return failure_set(failure, TALLY_ERR_FILE_CORRUPT, "%s is corrupt: %s", path, fault);
}

static enum tally_error read_header(FILE *file, const char *path, struct header *header,
				    struct fault *failure)
{
	size_t size = fread(header, 1, sizeof(*header), file);
	uint32_t version = le32toh(header->version);

	if (ferror(file))
		return fail_to_read(failure, path);
	if (memcmp(header->magic, MAGIC,
		   size < sizeof(header->magic) ? size : sizeof(header->magic)) != 0)
		return failure_set(failure, TALLY_ERR_FILE_CORRUPT, "%s is not a Tally snapshot",
				   path);
	if (size >= offsetof(struct header, checksum) && version > FORMAT_VERSION)
		return failure_set(failure, TALLY_ERR_FILE_VERSION,
				   "%s is in snapshot format version %u, which is newer than the "
				   "%u that this release reads",
				   path, version, FORMAT_VERSION);
	if (size < sizeof(*header))
		return failure_set(failure, TALLY_ERR_FILE_CORRUPT, "%s is truncated: %s", path,
				   size ? "it ends within its header" : "it is empty");
	if (!version || le64toh(header->length) > LIMIT_REPLY)
		return fail_as_corrupt(failure, path, "its header is invalid");
	return TALLY_OK;
}

static enum tally_error read_body(FILE *file, const char *path, const struct header *header,
				  Rpc__Snapshot **snapshot, struct fault *failure)
{
	size_t length = le64toh(header->length);
	/* One byte more, to notice anything after the end. */
	AUTO_FREE uint8_t *body = malloc(length + 1);

	if (!body)
		return failure_set_plain(failure, TALLY_ERR_NO_MEMORY);
	size_t size = fread(body, 1, length + 1, file);

	if (ferror(file))
		return fail_to_read(failure, path);
	if (size < length)
		return failure_set(failure, TALLY_ERR_FILE_CORRUPT,
				   "%s is truncated: it has %zu of %zu bytes", path,
				   sizeof(*header) + size, sizeof(*header) + length);
	if (size > length)
		return fail_as_corrupt(failure, path, "it is longer than its header says");
	if (checksum(body, length) != le32toh(header->checksum))
		return fail_as_corrupt(failure, path, "its checksum does not match");
	*snapshot = message_unpack(&rpc__snapshot__descriptor, body, length);
	if (*snapshot)
		return TALLY_OK;
	return errno == ENOMEM ? failure_set_plain(failure, TALLY_ERR_NO_MEMORY)
			       : fail_as_corrupt(failure, path, "its contents cannot be decoded");
}

enum tally_error snapshot_file_load(const char *path, Rpc__Snapshot **out, struct fault *failure)
{
	AUTO_MESSAGE Rpc__Snapshot *snapshot = NULL;
	struct header header = { 0 };
	FILE *file = fopen(path, "re");

	if (!file)
		return fail_to_read(failure, path);
	enum tally_error err = read_header(file, path, &header, failure);

	if (!err)
		err = read_body(file, path, &header, &snapshot, failure);
	fclose(file);
	if (err)
		return err;
	const char *fault = snapshot_verify(snapshot, true);

	if (fault)
		return fail_as_corrupt(failure, path, fault);
	*out = TAKE(snapshot);
	return TALLY_OK;
}
