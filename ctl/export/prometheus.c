#include "ctl/export/format.h"
#include "ctl/metrics/session.h"

static void write_prometheus(FILE *stream, const struct reading *reading)
{
	AUTO(exposition) exposition = exposition_new();

	metrics_add_session(exposition, tally_snapshot_get_session(reading->snapshot));
	metrics_add_channels(exposition, reading);
	exposition_write(exposition, stream);
}

const struct format format_prometheus = {
	.write = write_prometheus,
	.comment = "# ",
};
