#include "kernel/catalogue/program-file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/scoped.h"

#define LIMIT_SITES 4096

static enum catalogue_status fail_to_open(struct program_file *file)
{
	if (errno == EACCES || errno == EPERM)
		return program_file_fail(file, CATALOGUE_FORBIDDEN,
					 "cannot be read: %s; it takes root or CAP_DAC_READ_SEARCH",
					 strerror(errno));
	return program_file_fail(file, CATALOGUE_BAD_FILE, "cannot be opened: %s", strerror(errno));
}

/* It looks before it opens: opening a device can act on it, and opening a FIFO can block. */
static enum catalogue_status open_regular(struct program_file *file)
{
	struct kernel_events *events = file->selection->events;
	AUTO_CLOSE int place = open(file->location->path, O_PATH | O_CLOEXEC);
	struct stat about;
	char path[32];

	if (place < 0 || fstat(place, &about))
		return fail_to_open(file);
	if (!S_ISREG(about.st_mode))
		return program_file_fail(file, CATALOGUE_BAD_FILE, "is not a regular file");
	if (about.st_size < (off_t)sizeof(Elf32_Ehdr))
		return program_file_fail(file, CATALOGUE_BAD_FILE, "is not an ELF file");
	file->size = about.st_size;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", place);
	events->file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (events->file < 0)
		return fail_to_open(file);
	events->has_file = true;

	/* Were the file replaced before it is probed, its offsets would corrupt another's code. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", events->file);
	events->probe_target = strdup(path);
	return events->probe_target ? CATALOGUE_OK : CATALOGUE_NO_MEMORY;
}

static bool runs_here(const GElf_Ehdr *header)
{
#ifdef __x86_64__
	return header->e_machine == EM_X86_64 || header->e_machine == EM_386;
#else
	return header->e_machine != EM_NONE;
#endif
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

	/* Read, not mapped: a file that shrinks under a mapping raises SIGBUS. */
	file->elf = elf_begin(file->selection->events->file, ELF_C_READ, NULL);
	if (!file->elf || !gelf_getehdr(file->elf, &header))
		return program_file_fail(file, CATALOGUE_BAD_FILE, "is not an ELF file");
	if (header.e_type != ET_EXEC && header.e_type != ET_DYN)
		return program_file_fail(file, CATALOGUE_BAD_FILE,
					 "is neither an executable nor a shared library");
	if (!runs_here(&header) ||
	    header.e_ident[EI_DATA] !=
		    (__BYTE_ORDER == __LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB))
		return program_file_fail(file, CATALOGUE_BAD_FILE, "is for another kind of CPU");
	if (elf_getshdrnum(file->elf, &section_count) || !section_count)
		return program_file_fail(file, CATALOGUE_BAD_FILE,
					 "has no sections: it is truncated, or stripped of them");
	file->address_size = gelf_getclass(file->elf) == ELFCLASS32 ? 4 : 8;
	return CATALOGUE_OK;
}

void program_file_close(struct program_file *file)
{
	elf_end(file->elf);
}

uint64_t program_file_offset(const struct program_file *file, uint64_t address, uint32_t flag)
{
	GElf_Phdr segment;

	for (int i = 0; i < PN_XNUM && gelf_getphdr(file->elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && segment.p_flags & flag &&
		    segment.p_offset <= file->size &&
		    segment.p_filesz <= file->size - segment.p_offset &&
		    address >= segment.p_vaddr && address - segment.p_vaddr < segment.p_filesz)
			return address - segment.p_vaddr + segment.p_offset;
	return 0;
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
	for (size_t i = 0; i < events->count; i++)
		if (events->items[i].uprobe.offset == offset)
			return CATALOGUE_OK;
	if (events->count == LIMIT_SITES)
		return program_file_fail(file, CATALOGUE_BAD_FILE,
					 "has more than the %d sites that a probe can have",
					 LIMIT_SITES);
	*event = selection_add(selection, KERNEL_EVENT_UPROBE, provider, selection->query->name);
	if (!*event)
		return CATALOGUE_NO_MEMORY;
	(*event)->uprobe.path = events->probe_target;
	(*event)->uprobe.offset = offset;
	return CATALOGUE_OK;
}
