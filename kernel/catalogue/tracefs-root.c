#include "kernel/catalogue/tracefs-root.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "base/scoped.h"

static int open_mounted(void)
{
	AUTO_CLOSE int root = open("/sys/kernel/tracing", O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct statfs about;

	if (root < 0 || fstatfs(root, &about) || about.f_type != TRACEFS_MAGIC ||
	    faccessat(root, "events", R_OK | X_OK, AT_EACCESS))
		return -1;
	return take_fd(&root);
}

/* It sets no option, since all mounts of tracefs share theirs. */
static int open_detached(void)
{
	AUTO_CLOSE int context = fsopen("tracefs", FSOPEN_CLOEXEC);

	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		return -errno;

	int root = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);

	return root < 0 ? -errno : root;
}

int tracefs_root_open(void)
{
	int root = open_mounted();

	return root >= 0 ? root : open_detached();
}

int tracepoint_id_read(int root, const char *provider, const char *name)
{
	char path[PATH_MAX];
	char text[16] = "";

	if (strpbrk(provider, "/.") || strpbrk(name, "/.") ||
	    snprintf(path, sizeof(path), "events/%s/%s/id", provider, name) >= (int)sizeof(path))
		return -ENOENT;

	AUTO_CLOSE int file = openat(root, path, O_RDONLY | O_CLOEXEC);

	if (file < 0 || read(file, text, sizeof(text) - 1) < 0)
		return errno == ENOTDIR || errno == ENAMETOOLONG ? -ENOENT : -errno;

	long id = strtol(text, NULL, 10);

	return id > 0 && id <= INT_MAX ? (int)id : -EINVAL;
}
