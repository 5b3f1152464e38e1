#include "proto/cells.h"

#include <string.h>

struct wide double_cell(double number)
{
	uint64_t bits;

	memcpy(&bits, &number, sizeof(bits));
	return number_cell(NUMBER_DOUBLE, bits, 0);
}

long double cell_number(struct wide cell)
{
	double number;

	switch (cell.wraps & 3) {
	case NUMBER_DOUBLE:
		memcpy(&number, &cell.value, sizeof(number));
		return number;
	case NUMBER_UNSIGNED:
		return (uint64_t)cell.value;
	default:
		return cell.value;
	}
}

struct wide cell_merge(uint32_t cpu, struct wide a, struct wide b)
{
	if (!cell_is_number(cpu) || wide_is_zero(a) || wide_is_zero(b))
		return wide_add(a, b);
	switch (cpu) {
	case CELL_MINIMUM:
		return cell_number(b) < cell_number(a) ? b : a;
	case CELL_MAXIMUM:
		return cell_number(b) > cell_number(a) ? b : a;
	case CELL_LAST:
		return (uint64_t)b.wraps > (uint64_t)a.wraps ? b : a;
	default:
		return double_cell((double)(cell_number(a) + cell_number(b)));
	}
}

struct wide cell_subtract(uint32_t cpu, struct wide now, struct wide baseline)
{
	if (!cell_is_number(cpu))
		return wide_subtract(now, baseline);
	if (cpu != CELL_REMAINDER)
		return now;
	if (now.value == baseline.value)
		return (struct wide){ 0 };
	return double_cell((double)(cell_number(now) - cell_number(baseline)));
}
