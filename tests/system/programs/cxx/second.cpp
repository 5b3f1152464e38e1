#include "shapes.hpp"

void use_in_second_file()
{
	use_shapes();
}
