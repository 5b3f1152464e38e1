/* Random filters as trees, and what they mean, worked out with none of the product's code. */
#pragma once

#include <stdio.h>

#include "tests/unit/filter-fixture.h"

struct tree;

struct tree *tree_generate(uint64_t *seed);
void tree_free(struct tree *tree);
DEFINE_AUTO(tree, tree_free)

/* With no parenthesis that it can do without. For the caller to free. */
char *tree_text(const struct tree *tree);

bool tree_passes(const struct tree *tree, const struct event *event);

struct event event_generate(uint64_t *seed);
