/* The session, channels and triggers with which `run` counts, and what came of them. */
#pragma once

#include "ctl/cli/arguments.h"
#include "ctl/run/idle-rules.h"

struct survey;

/* Once this returns, process @pid counts from its next exec. It borrows the other arguments. */
int survey_start(const struct client *client, const struct arguments *arguments, pid_t pid,
		 struct survey **out);
void survey_free(struct survey *survey);
DEFINE_AUTO(survey, survey_free)

/* The events that could not be counted have keys too, which borrow from @survey. */
int survey_read(const struct survey *survey, struct reading **out);

/* Says why a rule counted nothing, as find_idle_rules() does. */
int survey_explain(const struct survey *survey, const struct reading *reading,
		   struct warnings **out);
