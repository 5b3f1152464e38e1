#include "sessiond/persistence/format.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define MAGIC_SIZE 8

/* Of the fields of a record's header. */
#define LENGTH_OFFSET 0
#define ENTRY_CRC_OFFSET 4
#define HEADER_CRC_OFFSET 8

static const char *const magics[] = {
	[JOURNAL_CONFIGURATION] = "TallyCfg",
	[JOURNAL_STATE] = "TallyRun",
};

static uint32_t get_number(const uint8_t *bytes)
{
	uint32_t number;

	memcpy(&number, bytes, sizeof(number));
	return le32toh(number);
}

static void put_number(uint8_t *bytes, uint32_t number)
{
	number = htole32(number);
	memcpy(bytes, &number, sizeof(number));
}

static uint32_t checksum(const uint8_t *bytes, size_t size)
{
	return (uint32_t)crc32_z(0, bytes, size);
}

void journal_pack_header(enum journal_type type, uint8_t header[JOURNAL_HEADER_SIZE])
{
	memcpy(header, magics[type], MAGIC_SIZE);
	put_number(header + MAGIC_SIZE, JOURNAL_VERSION);
}

void journal_pack_record_header(const uint8_t *entry, uint32_t size,
				uint8_t header[JOURNAL_RECORD_HEADER_SIZE])
{
	put_number(header + LENGTH_OFFSET, size);
	put_number(header + ENTRY_CRC_OFFSET, checksum(entry, size));
	put_number(header + HEADER_CRC_OFFSET, checksum(header, HEADER_CRC_OFFSET));
}

int journal_pack_record(const ProtobufCMessage *entry, uint8_t **record, size_t *size)
{
	size_t length = protobuf_c_message_get_packed_size(entry);

	if (length > INT32_MAX)
		return -EFBIG;
	*size = JOURNAL_RECORD_HEADER_SIZE + length;
	*record = malloc(*size);
	if (!*record)
		return -ENOMEM;

	uint8_t *body = *record + JOURNAL_RECORD_HEADER_SIZE;

	protobuf_c_message_pack(entry, body);
	journal_pack_record_header(body, length, *record);
	return 0;
}

void journal_reader_init(struct journal_reader *reader, enum journal_type type,
			 const uint8_t *bytes, size_t size)
{
	*reader = (struct journal_reader){ .bytes = bytes, .size = size };
	if (!size)
		return;
	if (size >= JOURNAL_HEADER_SIZE && memcmp(bytes, magics[type], MAGIC_SIZE) == 0)
		reader->version = get_number(bytes + MAGIC_SIZE);
	if (!reader->version)
		reader->health = JOURNAL_CORRUPT;
	else if (reader->version > JOURNAL_VERSION)
		reader->health = JOURNAL_NEWER;
	else
		reader->offset = JOURNAL_HEADER_SIZE;
}

static bool is_record_header(const uint8_t *bytes)
{
	return get_number(bytes + HEADER_CRC_OFFSET) == checksum(bytes, HEADER_CRC_OFFSET);
}

/* A power cut can leave anything at the end. But no record follows that, and none is inside it. */
static enum journal_health judge_bad_header(const uint8_t *record, size_t left)
{
	const uint8_t *body = record + JOURNAL_RECORD_HEADER_SIZE;
	size_t rest = left - JOURNAL_RECORD_HEADER_SIZE;

	for (size_t i = 1; i <= rest; i++)
		if (is_record_header(record + i))
			return JOURNAL_CORRUPT;
	if (rest && (get_number(record + LENGTH_OFFSET) == rest ||
		     get_number(record + ENTRY_CRC_OFFSET) == checksum(body, rest)))
		return JOURNAL_CORRUPT;
	return JOURNAL_TORN;
}

static enum journal_health judge(const uint8_t *record, size_t left)
{
	if (left < JOURNAL_RECORD_HEADER_SIZE)
		return JOURNAL_TORN;
	if (!is_record_header(record))
		return judge_bad_header(record, left);

	size_t length = get_number(record + LENGTH_OFFSET);

	if (length > left - JOURNAL_RECORD_HEADER_SIZE)
		return JOURNAL_TORN;
	if (get_number(record + ENTRY_CRC_OFFSET) !=
	    checksum(record + JOURNAL_RECORD_HEADER_SIZE, length))
		return JOURNAL_CORRUPT;
	return JOURNAL_WHOLE;
}

bool journal_reader_next(struct journal_reader *reader, const uint8_t **entry, size_t *size)
{
	bool is_first = reader->offset == JOURNAL_HEADER_SIZE;

	if (reader->health != JOURNAL_WHOLE || (reader->offset == reader->size && !is_first))
		return false;

	const uint8_t *record = reader->bytes + reader->offset;

	reader->health = judge(record, reader->size - reader->offset);
	/* A file gets its name only once its first record is whole. */
	if (reader->health == JOURNAL_TORN && is_first)
		reader->health = JOURNAL_CORRUPT;
	if (reader->health != JOURNAL_WHOLE)
		return false;
	*entry = record + JOURNAL_RECORD_HEADER_SIZE;
	*size = get_number(record + LENGTH_OFFSET);
	reader->offset += JOURNAL_RECORD_HEADER_SIZE + *size;
	return true;
}
