#include <string>

#include "shapes.hpp"

int main()
{
	const auto lambda = [](char letter) {
		// The temporary is too long for the string's own bytes, so it has to outlive the
		// event.
		TALLY_EVENT(cxx, lambda, TALLY_STR(text, std::string(40, letter).c_str()));
	};

	use_shapes();
	use_in_second_file();
	use_in_library();
	lambda('x');
	TALLY_EVENT(cxx, outer, TALLY_INT(n, [] {
			    TALLY_EVENT(cxx, inner, TALLY_INT(n, 1));
			    return 2;
		    }()));
}
