/* Functions that end in jumps which are hard to follow, or harmful to put a trampoline under. */
#include <signal.h>

#define KEPT __attribute__((noinline, noipa))

static volatile int sink;

KEPT int increment(int number)
{
	return number + 1;
}

/* Its jump looks like that of a switch. */
KEPT int by_distance(const char *base, const int *distances)
{
	return ((int (*)(int))(base + distances[sink & 1]))(1);
}

KEPT int is_odd(int number);

KEPT int is_even(int number)
{
	return number ? is_odd(number - 1) : 1;
}

KEPT int is_odd(int number)
{
	return number ? is_even(number - 1) : 0;
}

static __attribute__((noinline)) int unused_result(int number)
{
	sink = number * 1000;
	return number & 1 ? -5 : 0;
}

static __attribute__((noinline)) int used_result(int number)
{
	sink = number * 3000;
	return number & 1 ? -5 : 0;
}

KEPT int scan(const unsigned char *text)
{
	for (;;) {
		switch (*text++) {
		case 0:
			return sink;
		case 1:
			continue;
		case 2:
			return sink++;
		case 3:
			return sink * 7;
		case 4:
			return sink ^= 9;
		case 5:
			return sink -= 11;
		default:
			__builtin_unreachable();
		}
	}
}

KEPT int parse(const char *text)
{
	return scan((const unsigned char *)text + 1);
}

KEPT int signal_if(int does)
{
	return does ? raise(SIGUSR1) + 1 : 0;
}

KEPT int interrupted(int is)
{
	return signal_if(is);
}

#ifdef WITH_SIGNAL_STACK
static void on_signal(int number)
{
	sink = interrupted(0) + number;
}
#endif

#ifdef WITH_DLSYM
#include <dlfcn.h>

KEPT void *look_up(const char *name)
{
	return dlsym(RTLD_NEXT, name);
}
#endif

#ifdef WITH_WRITABLE_CODE
__attribute__((noipa, section(".patched,\"awx\",@progbits #"))) int patched(void)
{
	return sink;
}
#endif

int main(void)
{
	for (int i = 0; i < 4; i++) {
		sink = by_distance((const char *)increment - 16, (int[]){ 16, 16 }) + is_even(4);
		sink = parse("x\1\1\2");
		unused_result(sink = i);
		sink = used_result(sink = i);
	}
#ifdef WITH_SIGNAL_STACK
	char above[65536];

	sigaltstack(&(stack_t){ .ss_sp = above, .ss_size = sizeof(above) }, 0);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_ONSTACK },
		  0);
	sink = interrupted(1);
#endif
}
