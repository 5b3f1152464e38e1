// Sites in code that each file gets a copy of, and of which the linkers keep one.
#pragma once

#include <tally/event.h>

inline void shared_inline()
{
	TALLY_EVENT(cxx, inline_function);
}

template <typename Number> void shared_template(Number number)
{
	TALLY_EVENT(cxx, function_template, TALLY_INT(number, number));
}

struct Guard {
	Guard() noexcept
	{
		TALLY_EVENT(cxx, constructor);
	}

	~Guard()
	{
		TALLY_EVENT(cxx, destructor);
	}
};

// Each of the program's two files and its library does this once.
static inline void use_shapes()
{
	const Guard guard;

	shared_inline();
	shared_template(1);
	shared_template(2.0);
}

void use_in_second_file();
void use_in_library();
