// Throws from a callback, through the functions of calls-back.c. All are called from one place, so
// a call that an exception has ended has the same frame and return address as the next.
#include <initializer_list>

extern "C" {
typedef int applier(int (*function)(int), int number);

applier apply, apply_next, apply_by_plt, apply_by_two_jumps, do_nothing, apply_and_do_nothing,
	count_down, apply_after_loop, is_even, choose;
}

#ifdef INTERPOSES
int apply_next(int (*)(int), int number)
{
	return number;
}
#endif

static int reject_odd(int number)
{
	if (number % 2)
		throw number;
	return number;
}

int main()
{
	for (int i = 0; i < 4; i++) {
		for (auto function :
		     { apply, apply_next, apply_by_plt, apply_by_two_jumps, do_nothing,
		       apply_and_do_nothing, count_down, apply_after_loop, is_even, choose }) {
			try {
				function(reject_odd, i);
			} catch (int) {
			}
		}
	}
}
