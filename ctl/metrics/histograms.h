#pragma once

#include "ctl/metrics/source.h"

/* Sets @added, which goes by the index of the key, for each key that went into a histogram. */
void add_histograms(const struct source *source, bool *added);
