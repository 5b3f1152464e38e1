#include "shapes.hpp"

static const Guard for_the_whole_run;

void use_in_library()
{
	use_shapes();
}
