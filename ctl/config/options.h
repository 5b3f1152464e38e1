/* Reads nodes as values and as options. Messages call a node @what; each failure has complained. */
#pragma once

#include "ctl/cli/arguments.h"
#include "ctl/config/tree.h"

/* Where a list is expected, one value is a list of one, and NULL or nothing is an empty one. */
size_t node_length(const struct node *list);
const struct node *node_item(const struct node *list, size_t index);

int node_expect_text(const struct node *node, const char *what);
int node_read_flag(const struct node *node, const char *what, bool *flag);

/* That @node is a mapping, whose every key is an option of @syntax. */
int node_expect_keys(const struct node *node, const char *what, const struct syntax *syntax);

/*
 * Gives @arguments what the same options would on the command line. They borrow from @node. A word
 * with options of its own is a mapping with that one key.
 */
int node_read_options(const struct node *node, struct arguments *arguments);
