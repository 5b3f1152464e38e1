/* A YAML file as lines of UTF-8, where libyaml's view of it is not enough. */
#pragma once

#include <yaml.h>

/* YAML allows tabs on a line with at most a comment, and libyaml does not. */
void replace_idle_tabs(char *text);

/* Says on which line of @file, which messages call @name, @parser stopped, and the likely cause. */
int refuse_syntax(const yaml_parser_t *parser, const char *name, const char *file);
