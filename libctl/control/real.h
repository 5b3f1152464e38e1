/* Where an integer is asked for, and the number is not one. */
#pragma once

#include <math.h>
#include <stdint.h>

/* Rounds down, and into the range of int64_t. NaN gives INT64_MIN. */
static inline int64_t real_to_integer(double number)
{
	if (number >= 0x1p63)
		return INT64_MAX;
	return number > -0x1p63 ? (int64_t)floor(number) : INT64_MIN;
}
