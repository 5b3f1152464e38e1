/*
 * How long the C tests wait before they take something to hang. They wait for events, so these
 * figures only end a test that has failed, and are far above what a busy machine needs.
 */
#pragma once

/* For one event. */
#define PATIENCE_MS 120000

/* For a whole test. */
#define TEST_TIMEOUT_SECONDS 600
