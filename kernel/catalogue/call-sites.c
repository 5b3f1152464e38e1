#include "kernel/catalogue/call-sites.h"

#include <inttypes.h>

#include "kernel/catalogue/indirect-jumps.h"

#define PROVIDER "uprobe"

/* NULL if there is none before the code branches. Takes from @arguments what does not last. */
static const struct instruction *first_probed(const struct program_file *file,
					      const struct call_site *site,
					      struct arguments *arguments)
{
	const struct instruction *at = instructions_find(site->code, site->entry);

	for (; at && at < site->code->items + site->code->count; at++) {
		if (!at->refuses_probe)
			return at;
		if (at->flow != FLOW_NEXT)
			break;
		for (unsigned int i = 0; i < arguments->count; i++) {
			struct recipe *recipe = &arguments->recipes[i];

			arguments->is_known[i] &=
				!at->spoils_registers || recipe->type == RECIPE_CONSTANT;
			if (recipe->base == register_of_instruction(file->architecture))
				recipe->value = (int64_t)((uint64_t)recipe->value - at->size);
		}
	}
	return NULL;
}

static bool is_entered_between(const struct instructions *code, uint64_t after, uint64_t last)
{
	array_for_each (instruction, code)
		if (instruction->target > after && instruction->target <= last)
			return true;
	return false;
}

static enum catalogue_status note_loop(struct program_file *file)
{
	return selection_note_shortfall(file->selection,
					"'%.200s' begins with a loop whose turns cannot be told "
					"from calls, and are counted too",
					file->location->symbol);
}

enum catalogue_status call_site_check_undecoded(struct program_file *file,
						const struct symbol *function,
						const struct instructions *code)
{
	uint64_t end = function->address + function->size;
	uint64_t entry = function->address;
	AUTO_ADDRESSES places = { 0 };

	if (!switch_find_far_cases(file, code, &places))
		return CATALOGUE_NO_MEMORY;
	if (addresses_have(&places, entry))
		return note_loop(file);
	places.count = 0;
	if (!code_search(file, code->end, end, &(struct addresses){ .items = &entry, .count = 1 },
			 &places))
		return CATALOGUE_NO_MEMORY;
	if (!places.count)
		return CATALOGUE_OK;
	return selection_note_shortfall(file->selection,
					"'%.200s' has code that cannot be decoded, and may begin "
					"with a loop whose turns are counted too",
					file->location->symbol);
}

/* They come before the entry, so that they are at work by the time that it is. */
static enum catalogue_status add_jumps(struct program_file *file, const struct call_site *site)
{
	array_for_each (jump, site->jumps) {
		struct kernel_event *event = NULL;
		enum catalogue_status status = CATALOGUE_OK;

		if (!jump->refuses_probe && jump->address != site->entry)
			status = program_file_add_site(file, PROVIDER, jump->address, &event);
		if (!status && !event)
			status = note_loop(file);
		if (status)
			return status;
		if (event) {
			event->uprobe.role = SITE_JUMPS_BACK;
			event->uprobe.condition = jump->condition;
		}
	}
	return CATALOGUE_OK;
}

enum catalogue_status call_site_add(struct program_file *file, const struct call_site *site)
{
	struct arguments arguments = site->arguments;
	const struct instruction *first = first_probed(file, site, &arguments);
	uint64_t address = first ? first->address : site->entry;
	enum catalogue_status status = CATALOGUE_OK;
	struct kernel_event *event = NULL;

	/* An entry that could not be decoded is left to the kernel. */
	if (!first && instructions_find(site->code, site->entry))
		return selection_note_shortfall(file->selection,
						"'%.200s' begins with an instruction that the "
						"kernel cannot probe, at %#" PRIx64,
						file->location->symbol, site->entry);
	if (address == site->entry)
		status = add_jumps(file, site);
	else if (site->jumps->count || is_entered_between(site->code, site->entry, address))
		status = note_loop(file);
	if (!status)
		status = program_file_add_site(file, PROVIDER, address, &event);
	if (!event)
		return status;
	if (address == site->entry && site->jumps->count)
		event->uprobe.role = SITE_COUNTS_UNLESS_JUMPED_TO;
	return kernel_event_add_arguments(event, &arguments) ? status : CATALOGUE_NO_MEMORY;
}
