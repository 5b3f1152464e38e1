#include "ctl/serve/httpd.h"

#include <dlfcn.h>

#include "ctl/cli/message.h"

#define LIBRARY "libmicrohttpd.so.12"
#define BIND(name) (httpd->name = (__typeof__(httpd->name))dlsym(library, "MHD_" #name))

int httpd_load(struct httpd *httpd)
{
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);

	if (library && BIND(start_daemon) && BIND(stop_daemon) && BIND(get_connection_values) &&
	    BIND(create_response_from_buffer) && BIND(add_response_header) &&
	    BIND(queue_response) && BIND(destroy_response))
		return EXIT_OK;
	return FAIL(EXIT_FAILED, "serve needs libmicrohttpd: %s", dlerror());
}
