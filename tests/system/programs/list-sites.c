/*
 * list-sites x86-64|arm64 PAGE_SIZE LOCATION prints the sites that a uprobe would have under such a
 * kernel, as lines of "OFFSET ROLE DETAILS", and then any shortfall. A register is its number in
 * the kernel's struct pt_regs.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "kernel/catalogue/selection.h"

static void print_field(const char *name, const struct recipe *recipe)
{
	printf(" %s=%c%u:", name, recipe->is_signed ? 's' : 'u', 8 * recipe->size);
	if (recipe->type == RECIPE_CONSTANT)
		printf("%" PRId64, recipe->value);
	else if (recipe->type == RECIPE_USER_MEMORY || recipe->value)
		printf("%sr%d%+" PRId64, recipe->type == RECIPE_REGISTER ? "" : "*",
		       recipe->base / 8, recipe->value);
	else
		printf("r%d", recipe->base / 8);
}

static void print_site(const struct kernel_event *site)
{
	static const char *const roles[] = { "counts", "head",    "jump",  "semaphore",
					     "hands",  "forgets", "handed" };
	const struct jump_condition *condition = &site->uprobe.condition;

	printf("%#" PRIx64 " %s", site->uprobe.offset, roles[site->uprobe.role]);
	if (site->uprobe.role == SITE_JUMPS_BACK)
		printf(" r%d %#" PRIx64 " %#x", condition->base / 8, condition->masks[0],
		       condition->truth);
	for (size_t i = 0; i < site->field_count; i++)
		print_field(site->fields[i].name, &site->recipes[i]);
	putchar('\n');
}

int main(int argc, char **argv)
{
	struct catalogue *catalogue = argc == 4 ? catalogue_create() : NULL;
	struct kernel_events sites = { 0 };
	struct fault error;

	if (!catalogue)
		return 2;
	catalogue->architecture =
		strcmp(argv[1], "arm64") == 0 ? ARCHITECTURE_ARM64 : ARCHITECTURE_X86_64;
	catalogue->page_size = strtoul(argv[2], NULL, 0);

	struct catalogue_query query = { .type = RULE_KERNEL_UPROBE,
					 .name = "",
					 .location = argv[3] };
	enum catalogue_status status = catalogue_select(catalogue, &query, &sites, &error);

	array_for_each (site, &sites)
		print_site(site);
	if (status || sites.items->shortfall)
		puts(status ? error.message : sites.items->shortfall);
	kernel_events_release(&sites);
	catalogue_free(catalogue);
	return status != CATALOGUE_OK;
}
