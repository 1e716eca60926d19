/* The part of the C library that the benchmarks use. The wasm and the native builds share it, so
   that only the compilers differ. Every standard header that they include leads here. */
#ifndef LIBC_H
#define LIBC_H

#include <limits.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

void *memcpy(void *restrict to, const void *restrict from, size_t count);
void *memmove(void *to, const void *from, size_t count);
void *memset(void *to, int byte, size_t count);
int memcmp(const void *x, const void *y, size_t count);
void *memchr(const void *in, int byte, size_t count);
size_t strlen(const char *text);
int strcmp(const char *x, const char *y);
int strncmp(const char *x, const char *y, size_t count);
char *strchr(const char *text, int c);
char *strrchr(const char *text, int c);
char *strstr(const char *text, const char *part);
char *strcpy(char *restrict to, const char *restrict from);
size_t strspn(const char *text, const char *set);
size_t strcspn(const char *text, const char *set);
char *strpbrk(const char *text, const char *set);
#define strcoll strcmp

void *malloc(size_t bytes);
void *calloc(size_t count, size_t bytes);
void *realloc(void *block, size_t bytes);
void free(void *block);
_Noreturn void exit(int status);
_Noreturn void abort(void);
#define abs __builtin_abs
#define assert(condition) ((void)0)

/* Knows %d, %u, %x, %c and %s, with a width and `ll`. */
int snprintf(char *to, size_t room, const char *format, ...);
int printf(const char *format, ...);
void write_out(const char *bytes, size_t count);

static inline int isdigit(int c) { return (unsigned)c - '0' < 10; }
static inline int islower(int c) { return (unsigned)c - 'a' < 26; }
static inline int isupper(int c) { return (unsigned)c - 'A' < 26; }
static inline int isalpha(int c) { return islower(c | 32); }
static inline int isalnum(int c) { return isalpha(c) || isdigit(c); }
static inline int isxdigit(int c) { return isdigit(c) || (unsigned)(c | 32) - 'a' < 6; }
static inline int isspace(int c) { return c == ' ' || (unsigned)c - '\t' < 5; }
static inline int iscntrl(int c) { return (unsigned)c < ' ' || c == 127; }
static inline int isgraph(int c) { return (unsigned)c - '!' < 94; }
static inline int ispunct(int c) { return isgraph(c) && !isalnum(c); }
static inline int tolower(int c) { return isupper(c) ? c | 32 : c; }
static inline int toupper(int c) { return islower(c) ? c & ~32 : c; }

/* The inputs come from here, so that no compiler can work out a result in advance. */
uint32_t next_random(void);
void fill_random(void *bytes, size_t count);
/* Words and punctuation that compress about as well as prose. */
void fill_text(char *text, size_t count);
uint32_t hash_bytes(uint32_t hash, const void *bytes, size_t count);
/* Prints a result, and gives 0. */
int report(uint32_t result);

#endif
