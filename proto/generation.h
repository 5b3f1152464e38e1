/*
 * The generation file tells applications, with no call and no message, that their rules changed.
 *
 * It is GENERATION_PAGES pages that each start with one 64-bit word. The daemon picks a page for
 * each UID; an application maps just that one. A word only ever takes values that no word has had
 * before, or GENERATION_CLOSED. The file is never truncated or replaced, since it is mapped.
 */
#pragma once

#define GENERATION_PAGES 64

/* Words are multiples of this, which leaves a site's stamp room for its mode. */
#define GENERATION_STEP 4

/* No daemon serves this file. Real generations are far above it. */
#define GENERATION_CLOSED 8
