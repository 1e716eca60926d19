/* What WASI gives a program that knows no files. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <wasi/api.h>

static void show(const char *call, long result) { printf("%s: %ld, errno %d\n", call, result, errno); }
#define T(call) (errno = 0, show(#call, (long)(call)))

static __wasi_timestamp_t now(void) {
  __wasi_timestamp_t time = 0;
  return __wasi_clock_time_get(__WASI_CLOCKID_MONOTONIC, 1, &time) ? 0 : time;
}

int main(void) {
  char byte;
  struct stat s;
  __wasi_timestamp_t start = now(), end = start + 30000000;
  T(usleep(10000)), T(now() - start >= 10000000);
  struct timespec until = {end / 1000000000, end % 1000000000};
  T(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL)), T(now() >= end);
  T(poll(&(struct pollfd){1, POLLOUT}, 1, 60000)), T(poll(&(struct pollfd){9, POLLOUT}, 1, 0));
  T(isatty(0)), T(isatty(1)), T(fstat(1, &s)), T(s.st_mode), T(fstat(9, &s)), T(read(0, &byte, 1));
  T(lseek(0, 0, SEEK_CUR)), T(pwrite(1, "x", 1, 0)), T(fsync(9)), T(read(1, &byte, 1));
  T(close(2)), T(write(2, "x", 1)), T(close(2));
}
