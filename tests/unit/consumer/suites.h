#pragma once

#include <check.h>

Suite *counter_suite(void);
Suite *daemon_suite(void);
Suite *segment_suite(void);
