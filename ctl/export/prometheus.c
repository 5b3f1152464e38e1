#include "ctl/export/format.h"
#include "ctl/metrics/session.h"
#include "ctl/metrics/writers.h"

static void write_prometheus(FILE *stream, const struct reading *reading)
{
	AUTO(page) page = page_new();

	metrics_add_session(page, tally_snapshot_get_session(reading->snapshot));
	metrics_add_channels(page, reading);
	page_write_text(page, stream);
}

const struct format format_prometheus = {
	.write = write_prometheus,
	.comment = "# ",
};
