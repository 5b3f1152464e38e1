/*
 * How long the C tests wait before they take something to hang. They wait for events, so these
 * figures only end a test that has failed, and are far above what a busy machine needs.
 */
#pragma once

/* For one event. */
#define PATIENCE_MS 120000

/* For a whole test. */
#define TEST_TIMEOUT_SECONDS 600

/* Under ASan each round of a stress test is far slower, and a few find the same faults. */
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define STRESS_ROUNDS(plain, sanitized) (sanitized)
#endif
#endif
#ifndef STRESS_ROUNDS
#define STRESS_ROUNDS(plain, sanitized) (plain)
#endif
