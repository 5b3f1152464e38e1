#include "kernel/catalogue/program-file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/scoped.h"
#include "kernel/catalogue/instructions.h"

static enum catalogue_status fail_to_open(struct program_file *file, int number)
{
	if (number == EINVAL)
		return program_file_fail(file, CATALOGUE_BAD_FILE, "is not a regular file");
	if (number == EACCES || number == EPERM)
		return program_file_fail(file, CATALOGUE_FORBIDDEN,
					 "cannot be read: %s; it takes root or CAP_DAC_READ_SEARCH",
					 strerror(number));
	return program_file_fail(file, CATALOGUE_BAD_FILE, "cannot be opened: %s",
				 strerror(number));
}

static enum catalogue_status open_regular(struct program_file *file)
{
	struct kernel_events *events = file->selection->events;
	struct stat about;
	char path[32];

	events->file = open_regular_file(file->location->path);
	events->has_file = events->file >= 0;
	if (!events->has_file || fstat(events->file, &about))
		return fail_to_open(file, events->has_file ? errno : -events->file);
	if (about.st_size < (off_t)sizeof(Elf32_Ehdr))
		return program_file_fail(file, CATALOGUE_BAD_FILE, "is not an ELF file");
	file->size = about.st_size;

	/* Were the file replaced before it is probed, its offsets would corrupt another's code. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", events->file);
	events->probe_target = strdup(path);
	return events->probe_target ? CATALOGUE_OK : CATALOGUE_NO_MEMORY;
}

/* An arm64 kernel has no uprobes for 32-bit programs. */
static bool find_architecture(struct program_file *file, const GElf_Ehdr *header)
{
	enum architecture kernel = file->selection->catalogue->architecture;

	file->architecture = kernel;
	if (kernel == ARCHITECTURE_X86_64 && header->e_machine == EM_386)
		file->architecture = ARCHITECTURE_I386;
	else if (kernel != ARCHITECTURE_UNKNOWN)
		return header->e_machine == (kernel == ARCHITECTURE_ARM64 ? EM_AARCH64 : EM_X86_64);
	return header->e_machine != EM_NONE;
}

enum catalogue_status program_file_open(struct program_file *file)
{
	GElf_Ehdr header;
	size_t section_count;

	if (elf_version(EV_CURRENT) == EV_NONE)
		return selection_fail(file->selection, CATALOGUE_OLD_LIBELF,
				      "libelf is too old to read programs; upgrade elfutils");

	enum catalogue_status status = open_regular(file);

	if (status)
		return status;

	file->elf = elf_begin(file->selection->events->file, ELF_C_READ, NULL);
	if (!file->elf || !gelf_getehdr(file->elf, &header))
		return program_file_fail(file, CATALOGUE_BAD_FILE, "is not an ELF file");
	if (header.e_type != ET_EXEC && header.e_type != ET_DYN)
		return program_file_fail(file, CATALOGUE_BAD_FILE,
					 "is neither an executable nor a shared library");
	if (!find_architecture(file, &header) ||
	    header.e_ident[EI_DATA] !=
		    (__BYTE_ORDER == __LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB))
		return program_file_fail(file, CATALOGUE_BAD_FILE, "is for another kind of CPU");
	if (elf_getshdrnum(file->elf, &section_count) || !section_count)
		return program_file_fail(file, CATALOGUE_BAD_FILE,
					 "has no sections: it is truncated, or stripped of them");
	file->address_size = gelf_getclass(file->elf) == ELFCLASS32 ? 4 : 8;
	file->entry = header.e_entry;
	file->is_movable = header.e_type == ET_DYN;
	debug_files_find(&file->debug, file->elf, file->selection->events->file,
			 file->location->path);
	return symbols_load(file) ? CATALOGUE_OK : CATALOGUE_NO_MEMORY;
}

void program_file_close(struct program_file *file)
{
	decoder_free(file->decoder);
	free(file->references);
	free(file->symbols.items);
	free(file->symbols.catchers.items);
	free(file->relocations.items);
	debug_files_close(&file->debug);
	elf_end(file->elf);
}

bool program_file_find_segment(const struct program_file *file, uint64_t address, uint32_t flag,
			       GElf_Phdr *segment)
{
	for (int i = 0; i < PN_XNUM && gelf_getphdr(file->elf, i, segment); i++)
		if (segment->p_type == PT_LOAD && segment->p_flags & flag &&
		    segment->p_offset <= file->size &&
		    segment->p_filesz <= file->size - segment->p_offset &&
		    address >= segment->p_vaddr && address - segment->p_vaddr < segment->p_filesz)
			return true;
	return false;
}

uint64_t program_file_offset(const struct program_file *file, uint64_t address, uint32_t flag)
{
	GElf_Phdr segment;

	if (!program_file_find_segment(file, address, flag, &segment))
		return 0;
	return address - segment.p_vaddr + segment.p_offset;
}

size_t program_file_read(const struct program_file *file, uint64_t address, void *to, size_t size)
{
	GElf_Phdr segment;

	if (!program_file_find_segment(file, address, PF_R | PF_X, &segment))
		return 0;

	uint64_t into = address - segment.p_vaddr;
	ssize_t count = pread(file->selection->events->file, to, MIN(size, segment.p_filesz - into),
			      (off_t)(segment.p_offset + into));

	return count < 0 ? 0 : count;
}

uint64_t program_file_dynamic_value(const struct program_file *file, int64_t tag)
{
	GElf_Shdr header;
	Elf_Data *entries = elf_getdata(section_by_type(file->elf, SHT_DYNAMIC, &header), NULL);
	GElf_Dyn entry;

	for (int i = 0; gelf_getdyn(entries, i, &entry) && entry.d_tag != DT_NULL; i++)
		if (entry.d_tag == tag)
			return entry.d_un.d_val;
	return 0;
}

bool program_file_is_library(const struct program_file *file)
{
	return file->is_movable && !(program_file_dynamic_value(file, DT_FLAGS_1) & DF_1_PIE);
}

bool program_file_binds_lazily(const struct program_file *file)
{
	return !(program_file_dynamic_value(file, DT_FLAGS) & DF_BIND_NOW) &&
	       !(program_file_dynamic_value(file, DT_FLAGS_1) & DF_1_NOW);
}

static uint64_t read_word(const struct program_file *file, uint64_t address)
{
	uint64_t word = 0;

	return program_file_read(file, address, &word, file->address_size) ? word : 0;
}

/* i386 keeps the addend in the word itself. */
static bool read_relocation(const struct program_file *file, Elf_Data *table, int index,
			    GElf_Rela *entry)
{
	GElf_Rel plain;

	if (file->architecture != ARCHITECTURE_I386)
		return gelf_getrela(table, index, entry);
	if (!gelf_getrel(table, index, &plain))
		return false;
	*entry = (GElf_Rela){ plain.r_offset, plain.r_info, 0 };
	return true;
}

static uint64_t value_of(const struct program_file *file, const GElf_Shdr *table,
			 const GElf_Rela *entry)
{
	Elf_Data *symbols = elf_getdata(elf_getscn(file->elf, table->sh_link), NULL);
	GElf_Sym symbol;

	if (!GELF_R_SYM(entry->r_info))
		return table->sh_type == SHT_REL ? read_word(file, entry->r_offset)
						 : (uint64_t)entry->r_addend;
	if (!gelf_getsym(symbols, (int)GELF_R_SYM(entry->r_info), &symbol) ||
	    symbol.st_shndx == SHN_UNDEF)
		return 0;
	return symbol.st_value + entry->r_addend;
}

static bool is_of_plt(const struct program_file *file, const GElf_Rela *entry)
{
	return GELF_R_TYPE(entry->r_info) == (file->architecture == ARCHITECTURE_ARM64
						      ? R_AARCH64_JUMP_SLOT
						      : R_X86_64_JUMP_SLOT);
}

static const char *import_of(const struct program_file *file, const GElf_Shdr *table,
			     const GElf_Rela *entry)
{
	Elf_Scn *section = elf_getscn(file->elf, table->sh_link);
	bool is_of_got = is_of_plt(file, entry) ||
			 GELF_R_TYPE(entry->r_info) == (file->architecture == ARCHITECTURE_ARM64
								? R_AARCH64_GLOB_DAT
								: R_X86_64_GLOB_DAT);
	GElf_Shdr header;
	GElf_Sym symbol;

	if (!is_of_got || !gelf_getshdr(section, &header) ||
	    !gelf_getsym(elf_getdata(section, NULL), (int)GELF_R_SYM(entry->r_info), &symbol))
		return NULL;
	return elf_strptr(file->elf, header.sh_link, symbol.st_name);
}

static int compare_relocations(const void *a, const void *b)
{
	return COMPARE(((const struct relocation *)a)->address,
		       ((const struct relocation *)b)->address);
}

bool program_file_load_relocations(struct program_file *file)
{
	GElf_Shdr header;
	GElf_Rela entry;

	if (file->has_relocations)
		return true;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_ALLOC) ||
		    (header.sh_type != SHT_RELA && header.sh_type != SHT_REL))
			continue;

		Elf_Data *table = elf_getdata(section, NULL);

		for (int i = 0; read_relocation(file, table, i, &entry); i++)
			if (!array_append(&file->relocations,
					  (struct relocation){ entry.r_offset,
							       value_of(file, &header, &entry),
							       import_of(file, &header, &entry),
							       is_of_plt(file, &entry) }))
				return false;
	}
	array_sort(&file->relocations, compare_relocations);
	file->has_relocations = true;
	return true;
}

const struct relocation *program_file_find_relocation(const struct program_file *file,
						      uint64_t address)
{
	return array_find(&file->relocations, &(struct relocation){ .address = address },
			  compare_relocations);
}

uint64_t program_file_read_pointer(const struct program_file *file, uint64_t address)
{
	const struct relocation *relocation = program_file_find_relocation(file, address);

	return relocation ? relocation->value : read_word(file, address);
}

enum catalogue_status program_file_add_site(struct program_file *file, const char *provider,
					    uint64_t address, struct kernel_event **event)
{
	struct selection *selection = file->selection;
	const struct kernel_events *events = selection->events;
	uint64_t offset = program_file_offset(file, address, PF_X);

	*event = NULL;
	if (!offset)
		return program_file_fail(file, CATALOGUE_BAD_FILE,
					 "has no code where it says that '%.400s' is",
					 file->location->symbol);
	if (program_file_offset(file, address, PF_W))
		return program_file_fail(
			file, CATALOGUE_BAD_FILE,
			"has '%.400s' in a writable segment, where the kernel sets "
			"no probe",
			file->location->symbol);
	for (size_t i = selection->named_count; i < events->count; i++)
		if (events->items[i].uprobe.offset == offset)
			return CATALOGUE_OK;
	if (events->count == LIMIT_SITES)
		return program_file_fail_too_many(file);
	*event = selection_add(selection, KERNEL_EVENT_UPROBE, provider, selection->query->name);
	if (!*event)
		return CATALOGUE_NO_MEMORY;
	(*event)->uprobe.path = events->probe_target;
	(*event)->uprobe.offset = offset;
	return CATALOGUE_OK;
}

enum catalogue_status select_uprobe(struct selection *selection)
{
	struct probe_location location;
	__attribute__((cleanup(program_file_close))) struct program_file file = {
		.selection = selection,
		.location = &location,
	};
	enum catalogue_status status = selection_parse_location(selection, &location);

	if (!status)
		status = program_file_open(&file);
	if (status)
		return status;
	selection->pointer_size = file.address_size;
	status = location.type == PROBE_USDT ? usdt_add_sites(&file) : function_add_sites(&file);

	bool is_library = program_file_is_library(&file);

	array_for_each (event, selection->events)
		event->uprobe.is_in_library = is_library;
	return status;
}
