/* A library that knows nothing of exceptions, and whose functions end in jumps. */
int apply(int (*function)(int), int number)
{
	return function(number);
}

__attribute__((noipa)) static int apply_and_add(int (*function)(int), int number)
{
	return function(number) + 1;
}

int apply_next(int (*function)(int), int number)
{
	return apply_and_add(function, number + 1);
}

/* Another file could define the function that it jumps to. */
int apply_by_plt(int (*function)(int), int number)
{
	return apply_next(function, number);
}

int apply_by_two_jumps(int (*function)(int), int number)
{
	return apply_by_plt(function, number + 2);
}

__attribute__((noipa)) int do_nothing(int (*function)(int), int number)
{
	int result;

	__asm__("" : "=r"(result) : "r"(function), "r"(number));
	return result;
}

/* It throws before its jump, to a function that is one instruction. */
int apply_and_do_nothing(int (*function)(int), int number)
{
	return do_nothing(function, function(number));
}

static volatile int turns;

/* It begins with a loop. */
__attribute__((noipa)) int count_down(int (*function)(int), int number)
{
	while (--turns > 0)
		;
	return apply_and_add(function, number);
}

int apply_after_loop(int (*function)(int), int number)
{
	turns = 3;
	return count_down(function, number);
}

__attribute__((noipa)) int is_even(int (*function)(int), int number);

__attribute__((noipa)) int is_odd(int (*function)(int), int number)
{
	return number ? is_even(function, number - 1) : 0;
}

int is_even(int (*function)(int), int number)
{
	return number ? is_odd(function, number - 1) : 1;
}

static volatile int tallies[8];

__attribute__((cold, noipa)) static void complain(void)
{
	tallies[3]++;
}

/* Only its table leads to its cold part. */
int choose(int (*function)(int), int number)
{
	switch (number & 7) {
	case 0:
		return function(0) + 1;
	case 1:
		return tallies[1] += 3;
	case 2:
		return tallies[2] ^= 5;
	case 3:
		complain();
		return -1;
	case 4:
		return tallies[4]--;
	case 5:
		return tallies[5] *= 3;
	case 6:
		return tallies[6] += 9;
	case 7:
		return tallies[7] -= 9;
	}
	__builtin_unreachable();
}
