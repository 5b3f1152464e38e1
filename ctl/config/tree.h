/*
 * A YAML file as a tree of lists, mappings and scalars, each of which knows its line. libyaml
 * decodes and parses the file; this adds aliases, merges, limits, and advice on what went wrong. It
 * knows nothing of what the keys mean.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/scoped.h"

enum node_kind {
	NODE_NULL,
	NODE_SCALAR,
	NODE_LIST,
	NODE_MAPPING
};

struct node {
	enum node_kind kind;
	char *where; /* "FILE:LINE" */
	char *text;  /* a scalar's; any bytes but zero */
	/* A mapping has keys and values in turn. Its keys are scalars, and differ. */
	const struct node **items;
	size_t count;
	size_t expanded_size; /* about the bytes that it takes with its aliases written out */
	struct node *earlier; /* aliases share nodes, so the tree owns them all in one chain */
};

struct tree {
	struct node *documents; /* a list */
	struct node *latest;
};

/* @name is what messages call the file. NULL once it has complained. */
struct tree *tree_parse(const char *name, const char *bytes, size_t size);
void tree_free(struct tree *tree);
DEFINE_AUTO(tree, tree_free)

/* NULL if @mapping lacks @key. */
const struct node *node_find(const struct node *mapping, const char *key);

/* Whether YAML takes @text for nothing, unless it is quoted. */
bool spells_null(const char *text);

/* 1 or 0 for a word that YAML takes for true or false; otherwise -1. */
int spelled_truth(const char *text);
