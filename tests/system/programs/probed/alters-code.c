/* Keeps, unprotects or moves the page of work(), as its argument says, and then waits. */
#define _GNU_SOURCE
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static char data[] = "as for a compiler's output";

__attribute__((noipa)) int work(void)
{
	return 0;
}

int main(int argc, char **argv)
{
	size_t size = getpagesize();
	char *page = (char *)work - (uintptr_t)work % size;
	const char *way = argv[argc - 1];

	if (strcmp(way, "keeps") == 0)
		mprotect(data - (uintptr_t)data % size, size, PROT_READ | PROT_WRITE | PROT_EXEC);
	if (strcmp(way, "unprotects") == 0)
		mprotect(page, size, PROT_READ | PROT_WRITE | PROT_EXEC);
	if (strcmp(way, "moves") == 0) {
		void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
				  -1, 0);

		mprotect(memcpy(copy, page, size), size, PROT_READ | PROT_EXEC);
		mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, page);
	}
	return write(STDOUT_FILENO, "\n", 1) < 0 || pause() || work();
}
