/* Built with -m32 by the test that runs it. */
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
	char path[] = "nosuch";

	for (int i = 0; i < 3; i++)
		syscall(SYS_faccessat, AT_FDCWD, path, F_OK);
	return 0;
}
