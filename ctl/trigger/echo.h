/* Prints options on stdout as they would be typed. */
#pragma once

/* Prints " --NAME=VALUE", or nothing for a NULL @value. */
void echo_option(const char *name, const char *value);

/* The same without the dashes. */
void echo_field(const char *name, const char *value);
