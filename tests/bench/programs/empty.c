/* A shared library with next to nothing in it: what loading or calling any library costs. */
#include "tests/bench/programs/empty.h"

void do_nothing(void)
{
}
