#pragma once

#include <check.h>

Suite *daemon_suite(void);
Suite *rereading_suite(void);
Suite *segment_suite(void);
Suite *rotation_suite(void);
Suite *statistics_suite(void);
Suite *sum_suite(void);
Suite *registry_suite(void);
