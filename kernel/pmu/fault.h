/* Why an event cannot be counted, as "EVENT: cause (remedy)". Recording it never allocates. */
#pragma once

#include <stdio.h>

struct pmu_fault {
	char text[1536]; /* room for a whole spelling, a part of it, and a sentence */
};

/* Records the line, and gives -@number. */
#define pmu_refuse(fault, number, ...)                                       \
	({                                                                   \
		int refusal_ = -(number);                                    \
		snprintf((fault)->text, sizeof((fault)->text), __VA_ARGS__); \
		refusal_;                                                    \
	})

#define pmu_out_of_memory(fault) pmu_refuse(fault, ENOMEM, "out of memory")

#define PMU_NO_HARDWARE \
	"this machine has no PMU, as in many VMs (enable a virtual PMU, or use task-clock)"
#define PMU_SEE_LIST "see `tallyctl list-events --kernel`"
