#include "ctl/serve/scrape.h"

#include <inttypes.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/metrics/session.h"
#include "ctl/show/health.h"

static const struct family up_family = { "tallyd_up", "gauge",
					 "Whether the session daemon answered this scrape." };
static const struct family start_family = { "tallyd_start_time_seconds", "gauge",
					    "When the session daemon started, in Unix time." };
static const struct family build_family = { "tallyd_build_info", "gauge",
					    "1, with the session daemon's release as a label." };
static const struct family consumer_build_family = {
	"tallyd_consumer_build_info", "gauge", "1, with the consumer daemon's release as a label."
};
static const struct family used_family = { "tallyd_limit_used", "gauge",
					   "How much of a limit is used." };
static const struct family limit_family = { "tallyd_limit", "gauge",
					    "The most that a limit grants." };
static const struct family refusals_family = { "tallyd_limit_refusals_total", "counter",
					       "How often a limit has been in the way." };
static const struct family found_family = { "tallyd_session_found", "gauge",
					    "Whether a session that was asked for exists." };
static const struct family channel_family = { "tallyd_channel_up", "gauge",
					      "Whether this scrape could read the channel." };

static const struct {
	enum tally_health_figure figure;
	struct family family;
} health_metrics[] = {
	{ TALLY_HEALTH_CONSUMER_UP,
	  { "tallyd_consumer_up", "gauge", "Whether a consumer daemon is connected." } },
	{ TALLY_HEALTH_CONSUMER_RESTARTS,
	  { "tallyd_consumer_restarts_total", "counter", "Consumer daemons lost and replaced." } },
	{ TALLY_HEALTH_SESSIOND_RESTARTS,
	  { "tallyd_sessiond_restarts_total", "counter",
	    "Session daemons that took over from an earlier one." } },
	{ TALLY_HEALTH_GAPS,
	  { "tallyd_gaps_total", "counter", "Times that neither daemon held the counts." } },
	{ TALLY_HEALTH_JOURNAL_UP,
	  { "tallyd_journal_up", "gauge", "Whether the journals have every change." } },
	{ TALLY_HEALTH_JOURNAL_BYTES,
	  { "tallyd_journal_bytes", "gauge", "The size of the journals." } },
	{ TALLY_HEALTH_PROCESSES, { "tallyd_processes", "gauge", "Attached processes." } },
	{ TALLY_HEALTH_SESSIONS, { "tallyd_sessions", "gauge", "Sessions." } },
	{ TALLY_HEALTH_CHANNELS, { "tallyd_channels", "gauge", "Map channels." } },
	{ TALLY_HEALTH_TRIGGERS, { "tallyd_triggers", "gauge", "Triggers." } },
	{ TALLY_HEALTH_SEGMENT_BYTES,
	  { "tallyd_segment_bytes", "gauge", "Shared memory that user channels have touched." } },
	{ TALLY_HEALTH_SESSIOND_MEMORY,
	  { "tallyd_sessiond_memory_bytes", "gauge", "Resident memory of the session daemon." } },
	{ TALLY_HEALTH_CONSUMER_MEMORY,
	  { "tallyd_consumer_memory_bytes", "gauge", "Resident memory of the consumer daemon." } },
};

struct pass {
	struct scraper *scraper;
	struct tally *handle;
	struct exposition *exposition;
};

static bool is_unreachable(enum tally_error error)
{
	return exit_status_of(error) == EXIT_UNREACHABLE;
}

static void add_release(const struct pass *pass, const struct family *family, const char *release)
{
	AUTO_FREE char *labels = release ? labels_with(NULL, "release", release) : NULL;

	if (labels)
		exposition_add(pass->exposition, family, labels, 1);
}

static void add_quota(const struct pass *pass, const struct tally_quota *quota)
{
	AUTO_FREE char *labels = labels_with(NULL, "limit", tally_quota_get_name(quota));
	AUTO_FREE char *uid = text_format("%" PRIu32, tally_quota_get_uid(quota));

	labels_add(&labels, "scope", quota_scope_text(quota));
	if (tally_quota_get_scope(quota) == TALLY_QUOTA_SCOPE_USER)
		labels_add(&labels, "uid", uid);
	exposition_add(pass->exposition, &used_family, labels,
		       (int64_t)tally_quota_get_used(quota));
	exposition_add(pass->exposition, &limit_family, labels,
		       (int64_t)tally_quota_get_limit(quota));
	exposition_add(pass->exposition, &refusals_family, labels,
		       (int64_t)tally_quota_get_refusals(quota));
}

static enum tally_error add_health(const struct pass *pass)
{
	AUTO(tally_health) health = NULL;
	enum tally_error error = tally_get_health(pass->handle, &health);
	uint64_t value;

	if (error)
		return error;
	add_release(pass, &build_family, tally_get_daemon_release(pass->handle));
	add_release(pass, &consumer_build_family, tally_health_get_consumer_release(health));
	for (size_t i = 0; i < tally_health_get_quota_count(health); i++)
		add_quota(pass, tally_health_get_quota_at_index(health, i));
	if (tally_health_get(health, TALLY_HEALTH_START_TIME, &value))
		exposition_add_seconds(pass->exposition, &start_family, NULL, value);
	for (size_t i = 0; i < ARRAY_LENGTH(health_metrics); i++) {
		if (tally_health_get(health, health_metrics[i].figure, &value))
			exposition_add(pass->exposition, &health_metrics[i].family, NULL,
				       (int64_t)value);
	}
	return TALLY_OK;
}

/* Through the channel and not the session's name, which two users can share. */
static enum tally_error add_channel(const struct pass *pass,
				    const struct tally_session_info *session,
				    const struct tally_map_channel *channel)
{
	AUTO(reading) reading = NULL;
	AUTO_FREE char *labels = channel_labels(session, channel);
	int status =
		reading_of_channel(pass->scraper->client, channel, TALLY_SNAPSHOT_TOTALS, &reading);

	exposition_add(pass->exposition, &channel_family, labels, !status);
	if (!status)
		metrics_add_channels(pass->exposition, reading);
	return status == EXIT_UNREACHABLE ? tally_errno(pass->handle) : TALLY_OK;
}

/* Only a lost daemon ends it, since each further request would wait as long. */
static enum tally_error add_session(const struct pass *pass,
				    const struct tally_session_info *session)
{
	enum tally_error error = TALLY_OK;

	metrics_add_session(pass->exposition, session);
	for (size_t i = 0; !error && i < tally_session_info_get_channel_count(session); i++)
		error = add_channel(pass, session,
				    tally_session_info_get_channel_at_index(session, i));
	return error;
}

static enum tally_error add_named_session(const struct pass *pass, const char *name)
{
	AUTO(tally_session_info) session = NULL;
	AUTO_FREE char *labels = labels_with(NULL, "session", name);
	enum tally_error error = tally_get_session(pass->handle, name, &session);

	if (is_unreachable(error))
		return error;
	exposition_add(pass->exposition, &found_family, labels, !error);
	return error ? TALLY_OK : add_session(pass, session);
}

static enum tally_error add_all_sessions(const struct pass *pass)
{
	AUTO(tally_session_info_set) sessions = NULL;
	enum tally_error error = tally_list_sessions(pass->handle, &sessions);

	for (size_t i = 0; !error && i < tally_session_info_set_get_count(sessions); i++)
		error = add_session(pass, tally_session_info_set_get_at_index(sessions, i));
	return error;
}

static enum tally_error read_daemon(struct scraper *scraper, struct exposition *exposition)
{
	struct pass pass = { scraper, scraper->client->handle, exposition };
	enum tally_error error = tally_connect(pass.handle);

	if (!error)
		error = add_health(&pass);
	if (!error && !*scraper->sessions)
		return add_all_sessions(&pass);
	for (char *const *name = scraper->sessions; !error && *name; name++)
		error = add_named_session(&pass, *name);
	return error;
}

void scrape(struct scraper *scraper, FILE *stream)
{
	AUTO(exposition) exposition = exposition_new();
	enum tally_error error = read_daemon(scraper, exposition);

	if (error && !scraper->is_down)
		WARN("%s", tally_errmsg(scraper->client->handle, error));
	else if (!error && scraper->is_down)
		complain("the session daemon answers again");
	scraper->is_down = error;
	exposition_add(exposition, &up_family, NULL, !error);
	exposition_write(exposition, stream);
}
