#include "ctl/metrics/exposition.h"

#include <inttypes.h>
#include <string.h>

#include "base/index.h"
#include "ctl/cli/memory.h"
#include "ctl/cli/unicode.h"

#define NANOSECONDS_PER_SECOND 1000000000

struct sample {
	char *series;
	char value[32];
	struct sample *next;
};

struct section {
	struct family family;
	struct sample *first;
	struct sample **end;
	char name[];
};

struct exposition {
	struct index sections;
	struct index samples;
};

static int compare_sections(const void *a, const void *b)
{
	return strcmp(((const struct section *)a)->family.name,
		      ((const struct section *)b)->family.name);
}

static int compare_samples(const void *a, const void *b)
{
	return strcmp(((const struct sample *)a)->series, ((const struct sample *)b)->series);
}

static void sample_free(void *sample)
{
	free(((struct sample *)sample)->series);
	free(sample);
}

struct exposition *exposition_new(void)
{
	struct exposition *exposition = allocate(1, sizeof(*exposition));

	exposition->sections.compare = compare_sections;
	exposition->samples.compare = compare_samples;
	return exposition;
}

void exposition_free(struct exposition *exposition)
{
	index_destroy(&exposition->sections, free);
	index_destroy(&exposition->samples, sample_free);
	free(exposition);
}

/* The format has an escape for a newline, and for no other control. */
static bool has_no_escape(uint32_t previous, uint32_t character)
{
	(void)previous;
	return character != '\n' && unicode_is_control(character);
}

/* Gives UTF-8, with a backslash before each of @special. The caller frees it. */
static char *escape(const char *bytes, const char *special)
{
	AUTO_FREE char *text = utf8_encode_bytes(bytes, has_no_escape);
	char *escaped = allocate(strlen(text) + 1, 2);
	char *end = escaped;

	for (const char *byte = text; *byte; byte++) {
		if (strchr(special, *byte))
			*end++ = '\\';
		*end++ = *byte == '\n' ? 'n' : *byte;
	}
	return escaped;
}

static struct section *section_of(struct exposition *exposition, const struct family *family)
{
	struct section *found =
		index_find(&exposition->sections, &(struct section){ .family = *family });

	if (found)
		return found;

	AUTO_FREE char *help = escape(family->help, "\\\n");
	size_t size = strlen(family->name) + 1;
	struct section *section = allocate(1, sizeof(*section) + size + strlen(help) + 1);

	section->family = *family;
	section->family.name = memcpy(section->name, family->name, size);
	section->family.help = memcpy(section->name + size, help, strlen(help) + 1);
	section->end = &section->first;
	must_have(index_add(&exposition->sections, section));
	return section;
}

void exposition_add_text(struct exposition *exposition, const struct family *family,
			 const char *suffix, const char *labels, const char *value)
{
	struct sample *sample = allocate(1, sizeof(*sample));

	sample->series = labels ? text_format("%s%s{%s}", family->name, suffix, labels)
				: text_format("%s%s", family->name, suffix);
	snprintf(sample->value, sizeof(sample->value), "%s", value);
	if (index_find(&exposition->samples, sample)) {
		sample_free(sample);
		return;
	}
	must_have(index_add(&exposition->samples, sample));

	struct section *section = section_of(exposition, family);

	*section->end = sample;
	section->end = &sample->next;
}

void exposition_add(struct exposition *exposition, const struct family *family, const char *labels,
		    int64_t value)
{
	AUTO_FREE char *text = text_format("%" PRId64, value);

	exposition_add_text(exposition, family, "", labels, text);
}

void exposition_add_seconds(struct exposition *exposition, const struct family *family,
			    const char *labels, uint64_t nanoseconds)
{
	AUTO_FREE char *text =
		text_format("%" PRIu64 ".%09" PRIu64, nanoseconds / NANOSECONDS_PER_SECOND,
			    nanoseconds % NANOSECONDS_PER_SECOND);

	exposition_add_text(exposition, family, "", labels, text);
}

static void write_section(void *object, void *stream)
{
	const struct section *section = object;

	fprintf(stream, "# HELP %s %s\n", section->name, section->family.help);
	fprintf(stream, "# TYPE %s %s\n", section->name, section->family.type);
	for (const struct sample *sample = section->first; sample; sample = sample->next)
		fprintf(stream, "%s %s\n", sample->series, sample->value);
}

void exposition_write(struct exposition *exposition, FILE *stream)
{
	index_for_each(&exposition->sections, write_section, stream);
}

char *labels_with(const char *labels, const char *name, const char *value)
{
	AUTO_FREE char *quoted = escape(value, "\\\"\n");

	return text_format("%s%s%s=\"%s\"", labels ? labels : "", labels ? "," : "", name, quoted);
}

void labels_add(char **labels, const char *name, const char *value)
{
	char *longer = labels_with(*labels, name, value);

	free(*labels);
	*labels = longer;
}
