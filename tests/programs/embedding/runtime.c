/* What a runtime adds to plain code: host calls, traps and backtraces. Each export is one case. */
#define CASE(name) __attribute__((export_name(#name))) void name(void)
#define FRAME __attribute__((noinline, disable_tail_calls)) static int

__attribute__((import_module("host"), import_name("scale"))) double scale(long long, double);

static volatile int zero, sink;

FRAME inner(int address) { return *(volatile int *)address; }
FRAME outer(int address) { return inner(address) + sink; }
FRAME recurse(int depth) { return zero ? 0 : recurse(depth + 1) ^ sink * depth; }

CASE(host_call) { if (scale(1LL << 40, 1.5) != 0x1.8p40) __builtin_trap(); }
CASE(out_of_bounds) { sink = outer(zero - 64); }
CASE(stack_overflow) { sink = recurse(zero); }
CASE(divide) { sink = 1000 / zero; }
CASE(null_call) { ((void (*)(void))zero)(); }
