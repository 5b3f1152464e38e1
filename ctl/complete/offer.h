/* Prints the completions of one word. */
#pragma once

#include "ctl/cli/arguments.h"
#include "ctl/complete/line.h"

struct offer {
	const struct line *line;
	const char *typed;    /* what a candidate has to begin with */
	const char *replaced; /* the end of the line, as typed, that the shell replaces */
};

void offer_text(const struct offer *offer, const char *candidate);

/* Offers the sessions, channels, triggers or files that @placeholder stands for, if any. */
void offer_names(const struct offer *offer, const char *placeholder,
		 const struct arguments *innermost);

/* This machine's kernel events, if that is what @option takes here. */
void offer_kernel_events(const struct offer *offer, const struct option_spec *option,
			 const struct arguments *innermost);
