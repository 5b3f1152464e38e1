/* Links only if --gc-sections can drop a function that has an event. */
#include <tally/event.h>

void defined_nowhere();
void unused();

void unused()
{
	TALLY_EVENT(program, unused);
	defined_nowhere();
}

template <int first, int second> static int sum()
{
	return first + second;
}

int main()
{
	TALLY_EVENT(program, main, TALLY_INT(sum, sum<1, 2>()));
}
