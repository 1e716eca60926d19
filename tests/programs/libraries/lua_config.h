/* Fits Lua to the benchmarks' C library. What the script does not use aborts. */
#include "libc.h"

#define UNUSED_CALL(type) (abort(), (type)0)

#define LUAI_THROW(state, jump) abort()
#define LUAI_TRY(state, jump, action) action
#define luai_jmpbuf int
#define luai_makeseed(state) 1
#define l_randomizePivot() 1
#define l_signalT int
#define lua_getlocaledecpoint() '.'
#define lua_writestring write_out
#define lua_writeline() write_out("\n", 1)
#define lua_writestringerror printf

double floor(double x);
#define HUGE_VAL __builtin_huge_val()
#define fmod(x, y) UNUSED_CALL(double)
#define pow(x, y) UNUSED_CALL(double)
#define ldexp(x, exponent) UNUSED_CALL(double)
#define frexp(x, exponent) (*(exponent) = UNUSED_CALL(int))
#define strtod(text, end) (*(end) = (char *)(text), 0.0)

typedef struct file FILE;
#define BUFSIZ 256
#define EOF (-1)
#define errno (*UNUSED_CALL(int *))
#define stdin UNUSED_CALL(FILE *)
#define strerror(number) UNUSED_CALL(char *)
#define fopen(name, mode) UNUSED_CALL(FILE *)
#define freopen(name, mode, file) UNUSED_CALL(FILE *)
#define fread(to, size, count, file) UNUSED_CALL(size_t)
#define fclose(file) abort()
#define feof(file) UNUSED_CALL(int)
#define ferror(file) UNUSED_CALL(int)
#define getc(file) UNUSED_CALL(int)
