#include "sessiond/model/program.h"

#include <errno.h>
#include <string.h>
#include <tally/level.h>

#include "proto/bounds.h"
#include "proto/scoped.h"
#include "proto/site.h"
#include "sessiond/containers/array.h"
#include "sessiond/model/registry.h"

#define UNUSED_PROGRAMS_KEPT 64

DEFINE_AUTO(program, program_free)

int program_compare(const void *left, const void *right)
{
	const struct program *a = left;
	const struct program *b = right;

	if (a->uid != b->uid)
		return COMPARE(a->uid, b->uid);
	if (a->word_size != b->word_size)
		return COMPARE(a->word_size, b->word_size);
	if (a->description_size != b->description_size || !a->description_size)
		return COMPARE(a->description_size, b->description_size);
	return memcmp(a->description, b->description, a->description_size);
}

struct cursor {
	const char *next;
	const char *end;
};

static const char *take_string(struct cursor *cursor)
{
	const char *string = cursor->next;
	const char *terminator = memchr(string, '\0', cursor->end - string);

	if (!terminator)
		return NULL;
	cursor->next = terminator + 1;
	return string;
}

/* The site's fields go into @fields. */
static bool take_site(struct cursor *cursor, struct site *site, struct field fields[LIMIT_FIELDS])
{
	*site = (struct site){ .level = (unsigned char)*cursor->next++, .fields = fields };
	site->name = take_string(cursor);
	if (site->level > TALLY_LEVEL_DEBUG || !site->name || !*site->name)
		return false;
	for (;;) {
		const char *field = take_string(cursor);

		if (!field || !*field)
			return field != NULL;

		const char *letters = SITE_FIELD_LETTERS;
		const char *letter = strchr(letters, *field);

		if (!letter || site->field_count == LIMIT_FIELDS)
			return false;
		fields[site->field_count++] = (struct field){ field + 1, letter - letters };
	}
}

static int parse_sites(struct program *program)
{
	const char *start = (const char *)program->description;
	struct cursor cursor = { start, start + program->description_size };
	struct field fields[LIMIT_FIELDS];
	struct site site;

	for (; cursor.next < cursor.end; program->site_count++)
		if (!take_site(&cursor, &site, fields))
			return -EBADMSG;
	program->sites = arena_new(&program->arena, struct site, program->site_count);
	if (!program->sites)
		return -ENOMEM;
	cursor.next = start;
	for (size_t i = 0; i < program->site_count; i++) {
		take_site(&cursor, &site, fields);
		site.fields =
			arena_copy(&program->arena, fields, site.field_count * sizeof(*fields));
		if (!site.fields)
			return -ENOMEM;
		program->sites[i] = site;
	}
	return 0;
}

static int create(struct registry *registry, const struct program *like, struct program **out)
{
	AUTO(program) program = malloc(sizeof(*program));

	if (!program)
		return -ENOMEM;
	*program = (struct program){ .uid = like->uid,
				     .word_size = like->word_size,
				     .registry = registry };
	cds_list_add_tail(&program->link, &registry->programs);
	registry->unused_program_count++;
	program->description =
		arena_copy(&program->arena, like->description, like->description_size);
	if (!program->description)
		return -ENOMEM;
	program->description_size = like->description_size;

	int err = parse_sites(program);

	if (err)
		return err;
	if (!index_add(&registry->program_index, program))
		return -ENOMEM;
	*out = TAKE(program);
	return 0;
}

int program_get(struct registry *registry, const struct program *like, struct program **program)
{
	*program = index_find(&registry->program_index, like);

	int err = *program ? 0 : create(registry, like, program);

	if (!err && (*program)->user_count++ == 0)
		registry->unused_program_count--;
	return err;
}

void program_put(struct program *program)
{
	struct registry *registry = program->registry;
	struct program *oldest;

	if (--program->user_count)
		return;
	cds_list_del(&program->link);
	cds_list_add_tail(&program->link, &registry->programs);
	if (++registry->unused_program_count <= UNUSED_PROGRAMS_KEPT)
		return;
	cds_list_for_each_entry (oldest, &registry->programs, link) {
		if (!oldest->user_count) {
			program_free(oldest);
			return;
		}
	}
}

void program_free(struct program *program)
{
	program->registry->unused_program_count--;
	index_remove(&program->registry->program_index, program);
	cds_list_del(&program->link);
	arena_release(&program->plan.arena);
	arena_release(&program->arena);
	free(program);
}
