#include "ctl/config/read.h"

#include <string.h>

#include "ctl/cli/message.h"
#include "ctl/cli/values.h"
#include "ctl/client/channel.h"
#include "ctl/config/options.h"
#include "ctl/config/schema.h"
#include "ctl/trigger/trigger.h"

static const struct option_spec document_keys[] = {
	{ .name = "version" },
	{ .name = "sessions" },
	{ .name = "triggers" },
	{ 0 },
};

static const struct option_spec session_keys[] = {
	{ .name = "name" },
	{ .name = "started" },
	{ .name = "channels" },
	{ 0 },
};

static const struct syntax document_syntax = { .options = document_keys };
static const struct syntax session_syntax = { .options = session_keys };

/* A name is how the next load knows an object again. */
static int expect_name(const struct node *node, const char *what)
{
	const struct node *name = node_find(node, "name");

	return name ? node_expect_text(name, "name")
		    : REFUSE(node->where, "%s needs name: NAME", what);
}

static int read_channel(const struct client *client, const struct node *node, const char *session,
			struct tally_configuration *configuration)
{
	AUTO(arguments) options = arguments_new("a channel", &config_channel_syntax, NULL);
	AUTO(tally_map_channel_descriptor) descriptor = NULL;

	if (node_read_options(node, options) || arguments_check(options) ||
	    channel_parse(options, arguments_text(options, "name"), &descriptor))
		return EXIT_FAILED;
	return client_check_at(
		client, node->where,
		tally_configuration_add_channel(configuration, session, descriptor, node->where));
}

static int read_session(const struct client *client, const struct node *node,
			struct tally_configuration *configuration)
{
	const struct node *started = node_find(node, "started");
	const struct node *channels = node_find(node, "channels");
	bool is_started = true;

	if (node_expect_keys(node, "a session", &session_syntax) ||
	    expect_name(node, "a session") ||
	    (started && node_read_flag(started, "started", &is_started)))
		return EXIT_FAILED;

	const char *name = node_find(node, "name")->text;
	int status = client_check_at(
		client, node->where,
		tally_configuration_add_session(configuration, name, is_started, node->where));

	for (size_t i = 0; !status && i < node_length(channels); i++)
		status = read_channel(client, node_item(channels, i), name, configuration);
	return status;
}

/* For the daemon's refusals, which for a kernel rule are about its event. */
static const char *where_to_blame(const struct node *trigger)
{
	const struct node *rule = node_find(node_find(trigger, "condition"), "event-rule-matches");
	const struct node *type = rule ? node_find(rule, "type") : NULL;

	if (!type || !type->text || strncmp(type->text, "user", strlen("user")) == 0)
		return trigger->where;
	return (node_find(rule, "location") ?: node_find(rule, "name") ?: trigger)->where;
}

static int read_trigger(struct client *client, const struct node *node,
			struct tally_configuration *configuration)
{
	AUTO(arguments) options = arguments_new("a trigger", &trigger_syntax, NULL);
	AUTO(tally_trigger) trigger = NULL;

	if (node_read_options(node, options) || expect_name(node, "a trigger") ||
	    arguments_check(options) || trigger_parse(client, options, &trigger))
		return EXIT_FAILED;
	return client_check_at(
		client, node->where,
		tally_configuration_add_trigger(configuration, trigger, where_to_blame(node)));
}

static int check_version(const struct node *node)
{
	int64_t version;

	if (node_expect_text(node, "version"))
		return EXIT_FAILED;
	if (!read_integer(node->text, &version) || version < 1)
		return REFUSE(node->where, "version takes an integer such as %d, not '%s'",
			      CONFIG_VERSION, node->text);
	if (version > CONFIG_VERSION)
		return REFUSE(node->where,
			      "version %s is newer than Tally " TALLY_RELEASE " reads, which is %d",
			      node->text, CONFIG_VERSION);
	return EXIT_OK;
}

static int read_document(struct client *client, const struct node *node,
			 struct tally_configuration *configuration)
{
	const struct node *version = node_find(node, "version");
	const struct node *sessions = node_find(node, "sessions");
	const struct node *triggers = node_find(node, "triggers");
	int status = EXIT_OK;

	/* The version comes first, since a newer one explains any unknown key. */
	if ((version && check_version(version)) ||
	    node_expect_keys(node, "a configuration", &document_syntax))
		return EXIT_FAILED;
	if (!version)
		return REFUSE(node->where, "a configuration needs version: %d", CONFIG_VERSION);
	for (size_t i = 0; !status && i < node_length(sessions); i++)
		status = read_session(client, node_item(sessions, i), configuration);
	if (!status && node_length(sessions) == 1)
		client->configured_session = node_find(node_item(sessions, 0), "name")->text;
	for (size_t i = 0; !status && i < node_length(triggers); i++)
		status = read_trigger(client, node_item(triggers, i), configuration);
	client->configured_session = NULL;
	return status;
}

int config_read(struct client *client, const char *name, const char *bytes, size_t size,
		struct tally_configuration *configuration)
{
	AUTO(tree) tree = tree_parse(name, bytes, size);

	if (!tree)
		return EXIT_FAILED;
	for (size_t i = 0; i < tree->documents->count; i++) {
		const struct node *document = tree->documents->items[i];

		if (document->kind != NODE_NULL && read_document(client, document, configuration))
			return EXIT_FAILED;
	}
	return EXIT_OK;
}
