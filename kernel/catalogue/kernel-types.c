#include "kernel/catalogue/kernel-types.h"

#include <bpf/btf.h>
#include <string.h>

#include "base/scoped.h"
#include "base/text.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

struct alias {
	const char *name;
	uint32_t id;
};

struct kernel_types {
	struct btf *btf;
	struct alias *aliases; /* its typedefs, sorted: libbpf would search all types for each */
	size_t alias_count;
};

DEFINE_AUTO(kernel_types, kernel_types_free)

static const struct integer_type pointer = { sizeof(void *), .is_long = true };

static const struct {
	const char *name;
	struct integer_type type;
} c_types[] = {
	{ "int", { sizeof(int), .is_signed = true } },
	{ "unsigned", { sizeof(int), .is_signed = false } },
	{ "unsigned int", { sizeof(int), .is_signed = false } },
	{ "long", { sizeof(long), .is_signed = true, .is_long = true } },
	{ "unsigned long", { sizeof(long), .is_long = true } },
	{ "size_t", { sizeof(size_t), .is_long = true } },
};

static int compare(const void *a, const void *b)
{
	return strcmp(((const struct alias *)a)->name, ((const struct alias *)b)->name);
}

static bool index_aliases(struct kernel_types *types)
{
	uint32_t count = btf__type_cnt(types->btf);

	types->aliases = calloc(count, sizeof(*types->aliases));
	if (!types->aliases)
		return false;
	for (uint32_t id = 1; id < count; id++) {
		const struct btf_type *type = btf__type_by_id(types->btf, id);
		const char *name = btf__name_by_offset(types->btf, type->name_off);

		if (btf_is_typedef(type) && name)
			types->aliases[types->alias_count++] = (struct alias){ name, id };
	}
	qsort(types->aliases, types->alias_count, sizeof(*types->aliases), compare);
	return true;
}

struct kernel_types *kernel_types_load(void)
{
	AUTO(kernel_types) types = calloc(1, sizeof(*types));

	if (!types)
		return NULL;
	types->btf = btf__parse_raw(KERNEL_BTF);
	return !types->btf || index_aliases(types) ? TAKE(types) : NULL;
}

void kernel_types_free(struct kernel_types *types)
{
	if (!types)
		return;
	btf__free(types->btf);
	free(types->aliases);
	free(types);
}

static bool resolve(const struct btf *btf, uint32_t id, struct integer_type *out)
{
	int resolved = btf__resolve_type(btf, id);
	const struct btf_type *type = resolved > 0 ? btf__type_by_id(btf, resolved) : NULL;

	if (type && btf_is_ptr(type)) {
		*out = pointer;
		return true;
	}
	if (!type || !btf_is_int(type) || type->size > sizeof(int64_t))
		return false;

	const char *word = strstr(btf__name_by_offset(btf, type->name_off), "long");

	*out = (struct integer_type){
		.size = type->size,
		.is_signed = btf_int_encoding(type) & BTF_INT_SIGNED,
		.is_long = word && !strstr(word + 1, "long"),
	};
	return true;
}

bool kernel_types_find(const struct kernel_types *types, const char *name,
		       struct integer_type *type)
{
	if (strchr(name, '*')) {
		*type = pointer;
		return true;
	}
	skip_prefix(&name, "const ");
	if (starts_with(name, "enum "))
		name = "int";
	for (size_t i = 0; i < ARRAY_LENGTH(c_types); i++) {
		if (strcmp(name, c_types[i].name) == 0) {
			*type = c_types[i].type;
			return true;
		}
	}
	if (!types->btf)
		return false;

	const struct alias *alias = bsearch(&(struct alias){ .name = name }, types->aliases,
					    types->alias_count, sizeof(*alias), compare);

	return alias && resolve(types->btf, alias->id, type);
}
