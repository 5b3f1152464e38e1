/*
 * libmicrohttpd, which only `serve` loads. It brings GnuTLS and eight more libraries along, which
 * would otherwise delay the start of every verb.
 */
#pragma once

#include <microhttpd.h>

struct httpd {
	__typeof__(MHD_start_daemon) *start_daemon;
	__typeof__(MHD_stop_daemon) *stop_daemon;
	__typeof__(MHD_get_connection_values) *get_connection_values;
	__typeof__(MHD_create_response_from_buffer) *create_response_from_buffer;
	__typeof__(MHD_add_response_header) *add_response_header;
	__typeof__(MHD_queue_response) *queue_response;
	__typeof__(MHD_destroy_response) *destroy_response;
};

/* The library stays loaded for good. Returns an exit status, after saying what went wrong. */
int httpd_load(struct httpd *httpd);
