#include "ctl/show/maps.h"

#include <inttypes.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/cli/terminal.h"
#include "ctl/cli/values.h"
#include "ctl/client/vocabulary.h"
#include "ctl/show/drops.h"
#include "ctl/show/page.h"

char *channel_title(const struct channel *channel)
{
	return text_format("Channel %s (%s)", channel->name,
			   word_text(channel_type_words, channel->type));
}

char *owner_title(const struct group *group)
{
	if (!group->owner_name)
		return text_format("%s", group->type == TALLY_MAP_GROUP_TYPE_SHARED ? "shared"
										    : "system");
	return text_format("%s %" PRIu64 " (%s)",
			   group->type == TALLY_MAP_GROUP_TYPE_USER_PER_USER ? "UID" : "PID",
			   group->owner_id, group->owner_name);
}

static void visit_owner(struct sheet *sheet, const struct group *groups, size_t count,
			table_visitor *visit, void *context)
{
	if (sheet->selection->per == PER_OWNER || groups->type == TALLY_MAP_GROUP_TYPE_SHARED) {
		sheet_fill(sheet, groups, count, EVERY_CPU);
		visit(context, sheet, groups, EVERY_CPU);
		return;
	}
	for (unsigned int cpu = 0; cpu < groups->map_count; cpu++) {
		if (!selects_cpu(sheet->selection, cpu))
			continue;
		sheet_fill(sheet, groups, count, (int)cpu);
		visit(context, sheet, groups, (int)cpu);
	}
}

size_t count_groups_of_owner(const struct group *first, const struct group *end)
{
	const struct group *next = first + 1;

	while (next < end && next->type == TALLY_MAP_GROUP_TYPE_USER_PER_USER &&
	       next->type == first->type && next->owner_id == first->owner_id)
		next++;
	return next - first;
}

static bool selects_any_group(const struct selection *selection, const struct channel *channel)
{
	for (size_t i = 0; i < channel->group_count; i++) {
		if (selects_group(selection, &channel->groups[i]))
			return true;
	}
	return false;
}

bool for_each_table(const struct channel *channel, const struct selection *selection,
		    table_visitor *visit, void *context)
{
	const struct group *end = channel->groups + channel->group_count;
	AUTO(sheet) sheet = sheet_new(channel, selection);

	if (!selects_any_group(selection, channel))
		return false;
	if (selection->per == PER_CHANNEL) {
		sheet_fill(sheet, channel->groups, channel->group_count, EVERY_CPU);
		visit(context, sheet, NULL, EVERY_CPU);
		return true;
	}
	for (const struct group *group = channel->groups; group < end;) {
		size_t count = count_groups_of_owner(group, end);

		if (selects_group(selection, group))
			visit_owner(sheet, group, count, visit, context);
		group += count;
	}
	return true;
}

struct heading {
	FILE *stream;
	const char *title;
};

static void show_table(void *context, const struct sheet *sheet, const struct group *owner, int cpu)
{
	const struct heading *heading = context;
	AUTO_FREE char *name = owner ? owner_title(owner) : NULL;

	putc('\n', heading->stream);
	if (!name)
		print_line(heading->stream, "%s", heading->title);
	else if (cpu == EVERY_CPU)
		print_line(heading->stream, "%s, %s", heading->title, name);
	else
		print_line(heading->stream, "%s, %s, CPU %d", heading->title, name, cpu);
	show_page(heading->stream, sheet);
}

void show_channel(FILE *stream, const struct channel *channel, const struct selection *selection,
		  const char *title)
{
	if (!for_each_table(channel, selection, show_table, &(struct heading){ stream, title })) {
		putc('\n', stream);
		print_line(stream, "%s has none of the selected owners.", title);
	}
	if (channel->drop_count)
		putc('\n', stream);
	for (size_t i = 0; i < channel->drop_count; i++) {
		AUTO_FREE char *text = drop_text(channel, &channel->drops[i]);

		print_styled(stream, STYLE_WARNING, "%s", text);
	}
}

void show_maps(FILE *stream, const struct reading *reading, const struct selection *selection)
{
	for (size_t i = 0; i < reading->channel_count; i++) {
		AUTO_FREE char *title = channel_title(&reading->channels[i]);

		show_channel(stream, &reading->channels[i], selection, title);
	}
}

void show_everything(FILE *stream, const struct reading *reading)
{
	show_maps(stream, reading, &(struct selection){ 0 });
}
