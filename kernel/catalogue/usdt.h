/* USDT probes, which <sys/sdt.h> describes in a program's notes. */
#pragma once

#include "kernel/catalogue/program-file.h"

/* An event for each site of the probe at the file's location. */
enum catalogue_status usdt_add_sites(struct program_file *file);
