/*
 * A journal is a header and then records, each of which holds one entry of journal.proto.
 *
 *   header: "TallyCfg" or "TallyRun" | version
 *   record: length | CRC-32 of the entry | CRC-32 of those eight bytes | entry
 *
 * Numbers have 32 bits, and are little-endian.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define JOURNAL_VERSION 1
#define JOURNAL_HEADER_SIZE 12
#define JOURNAL_RECORD_HEADER_SIZE 12

enum journal_type {
	JOURNAL_CONFIGURATION,
	JOURNAL_STATE,
};

void journal_pack_header(enum journal_type type, uint8_t header[JOURNAL_HEADER_SIZE]);

void journal_pack_record_header(const uint8_t *entry, uint32_t size,
				uint8_t header[JOURNAL_RECORD_HEADER_SIZE]);

/* The caller frees *@record. 0, -ENOMEM or -EFBIG. */
int journal_pack_record(const ProtobufCMessage *entry, uint8_t **record, size_t *size);

enum journal_health {
	JOURNAL_WHOLE,
	JOURNAL_TORN,    /* it ends in a record that was never finished */
	JOURNAL_CORRUPT, /* something that was written whole is no longer */
	JOURNAL_NEWER,
};

struct journal_reader {
	const uint8_t *bytes;
	size_t size;
	size_t offset; /* all before it is good */
	uint32_t version;
	enum journal_health health;
};

/* No bytes at all are a journal with no records. */
void journal_reader_init(struct journal_reader *reader, enum journal_type type,
			 const uint8_t *bytes, size_t size);

/* False at the end, or at damage. The entry is borrowed from the reader's bytes. */
bool journal_reader_next(struct journal_reader *reader, const uint8_t **entry, size_t *size);
