/* The verb that lists the ready rules, and has a daemon try each out. */
#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/table.h"
#include "ctl/cli/values.h"
#include "ctl/config/config.h"
#include "ctl/config/ready.h"
#include "ctl/json/document.h"
#include "ctl/run/private-daemon.h"
#include "ctl/verbs/verb.h"

struct listed_rule {
	const char *name;
	char *path;
	struct config_outline *outline;
	char *obstacle; /* NULL if it can run */
};

struct listing {
	ARRAY(struct listed_rule);
};

static void listing_release(struct listing *listing)
{
	array_for_each (rule, listing) {
		free(rule->path);
		free(rule->obstacle);
		config_outline_free(rule->outline);
	}
	free(listing->items);
}

static bool is_wanted(const char *name, char **globs)
{
	for (char **glob = globs; *glob; glob++)
		if (tally_glob_matches(*glob, name))
			return true;
	return !*globs;
}

static int check_globs(const struct names *names, char **globs)
{
	for (char **glob = globs; *glob; glob++) {
		struct guess guess = { .typed = *glob };
		bool has_match = false;

		for (size_t i = 0; i < names->count; i++) {
			has_match |= tally_glob_matches(*glob, names->list[i]);
			guess_offer(&guess, names->list[i]);
		}
		if (!has_match && guess.best)
			return FAIL(EXIT_FAILED, "no ready rule matches '%s'; did you mean '%s'?",
				    *glob, guess.best);
		if (!has_match)
			return FAIL(EXIT_FAILED, "no ready rule matches '%s'", *glob);
	}
	return EXIT_OK;
}

/* A refusal begins with the place in the file, which a row of the list has no use for. */
static char *without_place(const char *message, const char *path)
{
	const char *place = strstr(message, path);
	const char *end = place ? strstr(place + strlen(path), ": ") : NULL;

	return must(strdup(end ? end + 2 : message));
}

/* A dry run loads its programs and attaches them, so the kernel itself has the last word. */
static int try_out(struct client *client, struct listed_rule *rule)
{
	AUTO(tally_configuration) configuration = NULL;
	AUTO(tally_change_set) changes = NULL;
	int status = client_check(client,
				  tally_configuration_create(client->handle, NULL, &configuration))
			     ?: config_read_path(client, rule->path, false, configuration);

	if (status)
		return status;

	enum tally_error error = tally_apply_configuration(client->handle, configuration,
							   TALLY_APPLY_DRY_RUN, &changes);

	if (exit_status_of(error) == EXIT_UNREACHABLE)
		return client_check(client, error);
	if (error)
		rule->obstacle = without_place(tally_errmsg(client->handle, error), rule->path);
	for (size_t i = 0; !rule->obstacle && i < tally_change_set_get_count(changes); i++) {
		const char *absence =
			tally_change_get_absence(tally_change_set_get_at_index(changes, i));

		rule->obstacle = absence ? must(strdup(absence)) : NULL;
	}
	return EXIT_OK;
}

/* A file that cannot be read has been complained of, and does not hide the others. */
static int add_rule(struct listing *listing, struct client *client, const char *name)
{
	struct listed_rule rule = { name, .path = ready_rule_path(name) };

	if (!rule.path)
		return ready_rule_refuse(name);

	int status = config_outline_read(rule.path, &rule.outline) ?: try_out(client, &rule);

	if (!status) {
		must_append(listing, rule);
		return EXIT_OK;
	}
	if (rule.outline)
		config_outline_free(rule.outline);
	free(rule.path);
	return status == EXIT_UNREACHABLE ? status : EXIT_FAILED;
}

/* Rules that cannot run mostly share their reason, so each is given once, below the table. */
static void show_obstacles(const struct listing *listing)
{
	array_for_each (rule, listing) {
		AUTO_FREE char *names = NULL;
		bool is_first = rule->obstacle;

		array_for_each (other, listing) {
			if (!is_first || !other->obstacle ||
			    strcmp(other->obstacle, rule->obstacle) != 0)
				continue;
			is_first = other >= rule;
			text_join(&names, ", ", other->name);
		}
		if (is_first) {
			putchar('\n');
			print_line(stdout, "%s cannot run: %s", names, rule->obstacle);
		}
	}
}

static void show_rules(const struct listing *listing)
{
	static const char *const headings[] = { "RULES", "RUNS", "DESCRIPTION", NULL };
	AUTO(table) table = table_new(headings);

	array_for_each (rule, listing) {
		table_add_row(table);
		table_add_text(table, rule->name);
		table_add_text(table, rule->obstacle ? "no" : "yes");
		table_add_text(table, rule->outline->description ?: "");
	}
	table_print(table, stdout, "");
	show_obstacles(listing);
}

static void print_rules(const struct listing *listing)
{
	struct document document = begin_listing("list-rules", "rules");

	array_for_each (rule, listing) {
		struct json_object *record = record_new();

		record_text(record, "name", rule->name);
		record_text(record, "description", rule->outline->description);
		record_text(record, "path", rule->path);
		record_flag(record, "whole_machine", rule->outline->is_whole_machine);
		record_flag(record, "can_run", !rule->obstacle);
		record_text(record, "reason", rule->obstacle);
		document_add(&document, record);
	}
	document_close(&document);
}

/* The system's daemon, which `load` would ask, or without one a private daemon, as `run` has. */
static int find_judge(struct client **client, struct private_daemon **daemon)
{
	if (client_open_trusting(NULL, client))
		return EXIT_FAILED;

	enum tally_error error = tally_connect((*client)->handle);

	(*client)->connected = !error;
	if (error != TALLY_ERR_NO_DAEMON)
		return client_check(*client, error);
	client_free(TAKE(*client));
	return private_daemon_prepare(daemon) || private_daemon_start(*daemon, true, client);
}

static int run(struct client *unused, const struct arguments *arguments)
{
	__attribute__((cleanup(listing_release))) struct listing listing = { 0 };
	AUTO(names) names = names_of_ready_rules();
	AUTO_FREE char *folder = ready_rules_folder();
	AUTO(private_daemon) daemon = NULL;
	AUTO(client) client = NULL;

	(void)unused;
	if (!names->count)
		return FAIL(EXIT_FAILED, "%s has no ready rules", folder);

	int status = check_globs(names, arguments->operands) ?: find_judge(&client, &daemon);

	if (status)
		return status;
	for (size_t i = 0; status != EXIT_UNREACHABLE && i < names->count; i++)
		if (is_wanted(names->list[i], arguments->operands))
			status = add_rule(&listing, client, names->list[i]) ?: status;
	if (status != EXIT_UNREACHABLE)
		(wants_json(arguments) ? print_rules : show_rules)(&listing);
	return status;
}

const struct verb verb_list_rules = {
	.name = "list-rules",
	.syntax = { "List the ready rules of `run --rules` and `load`, and whether each can run "
		    "here",
		    listing_options, "[RULES]...", .max_operands = SIZE_MAX },
	.example = "tallyctl list-rules 'tcp-*'",
	.reach = REACH_OWN,
	.run = run,
};
