/* The PMU events of this machine. Tracepoints, which are the catalogue's, are left out. */
#pragma once

/* It lasts as long as the visit. No text is NULL. */
struct pmu_listed {
	const char *name; /* a spelling */
	const char *pmu;  /* "software", "hardware", "cache", or a PMU's name */
	const char *description;
};

/* Anything but 0 ends the listing, which then gives the same. */
typedef int pmu_visitor(const struct pmu_listed *event, void *context);

/* 0 or -errno. It has the hardware's events only if there is a PMU to count them. */
int pmu_list_events(pmu_visitor *visit, void *context);
