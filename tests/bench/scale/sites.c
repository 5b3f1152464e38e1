/*
 * A program with SITES sites, 1,000 or 10,000: g000:e0 to g099:e9, or to g999:e9. It emits each
 * once for every line that it reads, and then prints a line.
 */
#include <stdio.h>

#include <tally/event.h>

/* clang-format off */
#define TEN_SITES(g) \
	static __attribute__((noinline)) void g(void) { \
		TALLY_EVENT(g, e0); TALLY_EVENT(g, e1); TALLY_EVENT(g, e2); TALLY_EVENT(g, e3); \
		TALLY_EVENT(g, e4); TALLY_EVENT(g, e5); TALLY_EVENT(g, e6); TALLY_EVENT(g, e7); \
		TALLY_EVENT(g, e8); TALLY_EVENT(g, e9); \
	}
#define CALL(g) g();

#define TEN(m, p) m(p##0) m(p##1) m(p##2) m(p##3) m(p##4) m(p##5) m(p##6) m(p##7) m(p##8) m(p##9)
#define HUNDRED(m, p) \
	TEN(m, p##0) TEN(m, p##1) TEN(m, p##2) TEN(m, p##3) TEN(m, p##4) \
	TEN(m, p##5) TEN(m, p##6) TEN(m, p##7) TEN(m, p##8) TEN(m, p##9)

#if SITES == 1000
#define EACH_GROUP(m) HUNDRED(m, g0)
#else
#define EACH_GROUP(m) \
	HUNDRED(m, g0) HUNDRED(m, g1) HUNDRED(m, g2) HUNDRED(m, g3) HUNDRED(m, g4) \
	HUNDRED(m, g5) HUNDRED(m, g6) HUNDRED(m, g7) HUNDRED(m, g8) HUNDRED(m, g9)
#endif

EACH_GROUP(TEN_SITES)
/* clang-format on */

int main(void)
{
	for (char line[16]; fgets(line, sizeof(line), stdin);) {
		EACH_GROUP(CALL)
		puts("counted");
		fflush(stdout);
	}
	return 0;
}
