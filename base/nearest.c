#include "base/nearest.h"

#include <stdio.h>
#include <string.h>

/* Longer names are compared by their beginnings, which bounds the work. */
#define COMPARED_LENGTH 96

static size_t smaller(size_t a, size_t b)
{
	return a < b ? a : b;
}

/* Insertions, deletions, substitutions and swaps of neighbours each cost 1. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t a_length = strnlen(a, COMPARED_LENGTH);
	size_t b_length = strnlen(b, COMPARED_LENGTH);
	size_t rows[3][COMPARED_LENGTH + 1] = { 0 };

	for (size_t j = 0; j <= b_length; j++)
		rows[0][j] = j;
	for (size_t i = 1; i <= a_length; i++) {
		size_t *row = rows[i % 3];
		const size_t *above = rows[(i + 2) % 3];
		const size_t *two_above = rows[(i + 1) % 3];

		row[0] = i;
		for (size_t j = 1; j <= b_length; j++) {
			row[j] = smaller(smaller(above[j], row[j - 1]) + 1,
					 above[j - 1] + (a[i - 1] != b[j - 1]));
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				row[j] = smaller(row[j], two_above[j - 2] + 1);
		}
	}
	return rows[a_length % 3][b_length];
}

void nearest_offer(struct nearest *nearest, const char *name)
{
	size_t distance = edit_distance(nearest->wanted, name);

	if (!nearest->best || distance < nearest->distance) {
		nearest->best = name;
		nearest->distance = distance;
	}
}

void nearest_copy_offer(struct nearest_copy *copy, const char *name)
{
	nearest_offer(&copy->nearest, name);
	if (copy->nearest.best != name)
		return;
	snprintf(copy->name, sizeof(copy->name), "%s", name);
	copy->nearest.best = copy->name;
}
