#include "ctl/serve/scrape.h"

#include <inttypes.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/metrics/session.h"
#include "ctl/show/health.h"

static const struct family_spec up_family = {
	"tallyd_up", FAMILY_GAUGE, .help = "Whether the session daemon answered this scrape."
};
static const struct family_spec start_family = {
	"tallyd_start_time_seconds", FAMILY_GAUGE,
	.help = "When the session daemon started, in Unix time.", .unit = "seconds"
};
static const struct family_spec build_family = {
	"tallyd_build_info", FAMILY_GAUGE,
	.help = "1, with the session daemon's release as a label."
};
static const struct family_spec consumer_build_family = {
	"tallyd_consumer_build_info", FAMILY_GAUGE,
	.help = "1, with the consumer daemon's release as a label."
};
static const struct family_spec used_family = { "tallyd_limit_used", FAMILY_GAUGE,
						.help = "How much of a limit is used." };
static const struct family_spec limit_family = { "tallyd_limit", FAMILY_GAUGE,
						 .help = "The most that a limit grants." };
static const struct family_spec refusals_family = {
	"tallyd_limit_refusals", FAMILY_COUNTER, .help = "How often a limit has been in the way."
};
static const struct family_spec found_family = {
	"tallyd_session_found", FAMILY_GAUGE, .help = "Whether a session that was asked for exists."
};
static const struct family_spec channel_family = {
	"tallyd_channel_up", FAMILY_GAUGE, .help = "Whether this scrape could read the channel."
};

static const struct {
	enum tally_health_figure figure;
	struct family_spec family;
} health_metrics[] = {
	{ TALLY_HEALTH_CONSUMER_UP,
	  { "tallyd_consumer_up", FAMILY_GAUGE,
	    .help = "Whether a consumer daemon is connected." } },
	{ TALLY_HEALTH_CONSUMER_RESTARTS,
	  { "tallyd_consumer_restarts", FAMILY_COUNTER,
	    .help = "Consumer daemons lost and replaced." } },
	{ TALLY_HEALTH_SESSIOND_RESTARTS,
	  { "tallyd_sessiond_restarts", FAMILY_COUNTER,
	    .help = "Session daemons that took over from an earlier one." } },
	{ TALLY_HEALTH_GAPS,
	  { "tallyd_gaps", FAMILY_COUNTER, .help = "Times that neither daemon held the counts." } },
	{ TALLY_HEALTH_JOURNAL_UP,
	  { "tallyd_journal_up", FAMILY_GAUGE,
	    .help = "Whether the journals have every change." } },
	{ TALLY_HEALTH_JOURNAL_BYTES,
	  { "tallyd_journal_bytes", FAMILY_GAUGE, .help = "The size of the journals.",
	    .unit = "bytes" } },
	{ TALLY_HEALTH_PROCESSES,
	  { "tallyd_processes", FAMILY_GAUGE, .help = "Attached processes." } },
	{ TALLY_HEALTH_SESSIONS, { "tallyd_sessions", FAMILY_GAUGE, .help = "Sessions." } },
	{ TALLY_HEALTH_CHANNELS, { "tallyd_channels", FAMILY_GAUGE, .help = "Map channels." } },
	{ TALLY_HEALTH_TRIGGERS, { "tallyd_triggers", FAMILY_GAUGE, .help = "Triggers." } },
	{ TALLY_HEALTH_SEGMENT_BYTES,
	  { "tallyd_segment_bytes", FAMILY_GAUGE,
	    .help = "Shared memory that user channels have touched.", .unit = "bytes" } },
	{ TALLY_HEALTH_SESSIOND_MEMORY,
	  { "tallyd_sessiond_memory_bytes", FAMILY_GAUGE,
	    .help = "Resident memory of the session daemon.", .unit = "bytes" } },
	{ TALLY_HEALTH_CONSUMER_MEMORY,
	  { "tallyd_consumer_memory_bytes", FAMILY_GAUGE,
	    .help = "Resident memory of the consumer daemon.", .unit = "bytes" } },
};

struct pass {
	struct scraper *scraper;
	struct tally *handle;
	struct page *page;
};

struct sessions {
	ARRAY(const struct tally_session_info *);
};

static bool is_unreachable(enum tally_error error)
{
	return exit_status_of(error) == EXIT_UNREACHABLE;
}

static void add_release(const struct pass *pass, const struct family_spec *family,
			const char *release)
{
	if (release)
		page_add(pass->page, family, page_label(pass->page, NULL, "release", release), 1);
}

static void add_quota(const struct pass *pass, const struct tally_quota *quota)
{
	const struct label *labels =
		page_label(pass->page, NULL, "limit", tally_quota_get_name(quota));
	AUTO_FREE char *uid = text_format("%" PRIu32, tally_quota_get_uid(quota));

	labels = page_label(pass->page, labels, "scope", quota_scope_text(quota));
	if (tally_quota_get_scope(quota) == TALLY_QUOTA_SCOPE_USER)
		labels = page_label(pass->page, labels, "uid", uid);
	page_add(pass->page, &used_family, labels, tally_quota_get_used(quota));
	page_add(pass->page, &limit_family, labels, tally_quota_get_limit(quota));
	page_add(pass->page, &refusals_family, labels, tally_quota_get_refusals(quota));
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
		page_add(pass->page, &start_family, NULL, value / 1e9L);
	for (size_t i = 0; i < ARRAY_LENGTH(health_metrics); i++) {
		if (tally_health_get(health, health_metrics[i].figure, &value))
			page_add(pass->page, &health_metrics[i].family, NULL, value);
	}
	return TALLY_OK;
}

/* Through the channel and not the session's name, which two users can share. */
static enum tally_error add_channel(const struct pass *pass,
				    const struct tally_session_info *session,
				    const struct tally_map_channel *channel)
{
	AUTO(reading) reading = NULL;
	const struct label *labels = channel_labels(pass->page, session, channel);
	int status =
		reading_of_channel(pass->scraper->client, channel, TALLY_SNAPSHOT_TOTALS, &reading);

	page_add(pass->page, &channel_family, labels, !status);
	if (!status)
		metrics_add_channels(pass->page, reading);
	return status == EXIT_UNREACHABLE ? tally_errno(pass->handle) : TALLY_OK;
}

/* Only a lost daemon ends it, since each further request would wait as long. */
static enum tally_error add_session(const struct pass *pass,
				    const struct tally_session_info *session)
{
	enum tally_error error = TALLY_OK;

	metrics_add_session(pass->page, session);
	for (size_t i = 0; !error && i < tally_session_info_get_channel_count(session); i++)
		error = add_channel(pass, session,
				    tally_session_info_get_channel_at_index(session, i));
	return error;
}

/* Who comes first gets a name that two want: administrators, and then the older session. */
static int compare_sessions(const void *left, const void *right)
{
	const struct tally_session_info *a = *(const struct tally_session_info *const *)left;
	const struct tally_session_info *b = *(const struct tally_session_info *const *)right;

	return COMPARE(tally_session_info_is_of_administrator(b),
		       tally_session_info_is_of_administrator(a))
		       ?: COMPARE(tally_session_info_get_id(a), tally_session_info_get_id(b));
}

static enum tally_error add_sessions(const struct pass *pass, struct sessions *sessions)
{
	enum tally_error error = TALLY_OK;

	array_sort(sessions, compare_sessions);
	for (size_t i = 0; !error && i < sessions->count; i++)
		if (!i || compare_sessions(&sessions->items[i - 1], &sessions->items[i]))
			error = add_session(pass, sessions->items[i]);
	return error;
}

static enum tally_error find_session(const struct pass *pass, const char *name,
				     struct sessions *sessions)
{
	struct tally_session_info *session = NULL;
	enum tally_error error = tally_get_session(pass->handle, name, &session);

	if (is_unreachable(error))
		return error;
	page_add(pass->page, &found_family, page_label(pass->page, NULL, "session", name), !error);
	if (!error)
		must_append(sessions, session);
	return TALLY_OK;
}

static enum tally_error add_named_sessions(const struct pass *pass)
{
	struct sessions sessions = { 0 };
	enum tally_error error = TALLY_OK;

	for (char *const *name = pass->scraper->sessions; !error && *name; name++)
		error = find_session(pass, *name, &sessions);
	if (!error)
		error = add_sessions(pass, &sessions);
	array_for_each (session, &sessions)
		tally_session_info_destroy((struct tally_session_info *)*session);
	free(sessions.items);
	return error;
}

static enum tally_error add_all_sessions(const struct pass *pass)
{
	AUTO(tally_session_info_set) set = NULL;
	struct sessions sessions = { 0 };
	enum tally_error error = tally_list_sessions(pass->handle, &set);

	for (size_t i = 0; !error && i < tally_session_info_set_get_count(set); i++)
		must_append(&sessions, tally_session_info_set_get_at_index(set, i));
	if (!error)
		error = add_sessions(pass, &sessions);
	free(sessions.items);
	return error;
}

static enum tally_error read_daemon(struct scraper *scraper, struct page *page)
{
	struct pass pass = { scraper, scraper->client->handle, page };
	enum tally_error error = tally_connect(pass.handle);

	if (!error)
		error = add_health(&pass);
	if (error)
		return error;
	return *scraper->sessions ? add_named_sessions(&pass) : add_all_sessions(&pass);
}

struct page *scrape(struct scraper *scraper)
{
	struct page *page = page_new();
	enum tally_error error = read_daemon(scraper, page);

	if (error && !scraper->is_down)
		WARN("%s", tally_errmsg(scraper->client->handle, error));
	else if (!error && scraper->is_down)
		complain("the session daemon answers again");
	scraper->is_down = error;
	page_add(page, &up_family, NULL, !error);
	return page;
}
