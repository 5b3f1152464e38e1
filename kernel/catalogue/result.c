#include "kernel/catalogue/result.h"

#include <string.h>

#include "base/text.h"
#include "kernel/catalogue/register-uses.h"

static bool is_by_llvm(Elf *elf)
{
	GElf_Shdr header;
	const Elf_Data *comment = section_contents(elf, ".comment", &header);

	return comment && (memmem(comment->d_buf, comment->d_size, "clang", strlen("clang")) ||
			   memmem(comment->d_buf, comment->d_size, "rustc", strlen("rustc")));
}

static bool is_result_wanted(const struct catalogue_query *query)
{
	for (size_t i = 0; i < query->reference_count; i++) {
		const char *rest = query->references[i];

		if (skip_prefix(&rest, RETURN_FIELD) && strchr(":.-[", *rest))
			return true;
	}
	return false;
}

enum catalogue_status result_check(struct program_file *file,
				   const struct returning_function *function)
{
	if (!is_result_wanted(file->selection->query))
		return CATALOGUE_OK;
	array_for_each (piece, &function->pieces) {
		uint64_t entry = (*piece)->address;
		AUTO_INSTRUCTIONS calls = { 0 };
		bool is_used = false;

		if (!(*piece)->is_local || !addresses_have(function->entries, entry) ||
		    !(strstr((*piece)->name, ".isra") || is_by_llvm(file->elf) ||
		      is_by_llvm(file->debug.separate.elf)))
			continue;

		enum catalogue_status status = code_find_callers(
			file, &(struct addresses){ .items = &entry, .count = 1 }, &calls);

		array_for_each (call, &calls)
			is_used = is_used || call_uses_result(file, call);
		if (status)
			return status;
		if (calls.count && !is_used)
			return selection_note_shortfall(file->selection,
							"no caller is seen to use the "
							"result of '%.200s', so "
							"the compiler may have left it "
							"out, and ret may be wrong",
							function->name);
	}
	return CATALOGUE_OK;
}
