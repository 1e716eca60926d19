/* Makes the calls of WASI that concern files, and prints what each gives. It starts in a folder with
   `in.txt`, and with `out`, a link to the folder above. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <wasi/api.h>

static long show(const char *call, long result) {
  printf("%s: %ld, errno %d\n", call, result, errno);
  return result;
}
#define T(call) (errno = 0, show(#call, (long)(call)))
/* Engines may number descriptors differently. */
#define OPEN(file, ...) T((file = open(__VA_ARGS__)) >= 0)

static char text[64];
static struct stat s;

static void contents(void) {
  int f;
  OPEN(f, "in.txt", O_RDONLY);
  T(read(f, text, 5)), T(lseek(f, 0, SEEK_CUR)), T(pread(f, text + 5, 4, 7)), T(read(f, text + 9, 50));
  T(read(f, text, 5)), puts(text);
  T(write(f, "x", 1)), T(lseek(f, -2, SEEK_END)), T(lseek(f, -99, SEEK_CUR)), T(isatty(f));
  T(fstat(f, &s)), T(S_ISREG(s.st_mode)), T(s.st_size), T(s.st_nlink), T(fcntl(f, F_GETFL));
  T(posix_fadvise(f, 0, 1, POSIX_FADV_RANDOM)), T(close(f)), T(close(f)), T(read(f, text, 1));

  OPEN(f, "new", O_WRONLY | O_CREAT | O_EXCL);
  T(write(f, "abcdef", 6)), T(pwrite(f, "XY", 2, 9)), T(write(f, "g", 1)), T(read(f, text, 1));
  T(fsync(f)), T(fdatasync(f)), T(ftruncate(f, 10)), T(fcntl(f, F_SETFL, O_APPEND));
  T(write(f, "end", 3)), T(fcntl(f, F_GETFL));
  T(futimens(f, (struct timespec[]){{1, 2}, {3, 4}})), T(fstat(f, &s)), T(s.st_atim.tv_sec);
  T(s.st_mtim.tv_nsec), T(close(f));
  OPEN(f, "new", O_WRONLY | O_CREAT | O_EXCL);
  OPEN(f, "in.txt", O_RDWR | O_TRUNC);
  int other;
  OPEN(other, "new", O_RDWR | O_APPEND);
  T(__wasi_fd_renumber(other, f)), T(write(f, "!", 1)), T(write(other, "?", 1)), T(close(f));
}

static void names(void) {
  int f;
  OPEN(f, "missing", O_RDONLY), OPEN(f, "new/x", O_RDONLY), OPEN(f, "new", O_RDONLY | O_DIRECTORY);
  T(mkdir("d", 0777)), T(mkdir("d", 0777)), OPEN(f, "d", O_WRONLY), T(link("new", "d/hard"));
  T(symlink("hard", "d/soft")), T(readlink("d/soft", text, 3)), T(readlink("new", text, 9));
  T(stat("d/soft", &s)), T(s.st_nlink), T(lstat("d/soft", &s)), T(S_ISLNK(s.st_mode));
  OPEN(f, "d/soft", O_RDONLY | O_NOFOLLOW), T(symlink("loop", "loop")), OPEN(f, "loop", O_RDONLY);
  T(utimensat(AT_FDCWD, "d/soft", (struct timespec[]){{5, 0}, {6, 0}}, 0)), T(stat("new", &s));
  T(s.st_mtim.tv_sec), T(rename("new", "d/moved")), T(rename("new", "x")), T(rmdir("d"));
  T(unlink("d")), T(rmdir("d/moved")), T(unlink("d/hard")), T(access("d/soft", F_OK));
  OPEN(f, "d", O_RDONLY | O_DIRECTORY), T(read(f, text, 1)), T(mkdirat(f, "e", 0777));
  T(unlinkat(f, "e", AT_REMOVEDIR)), T(close(f));

  /* More entries than the C library reads at once. */
  for (int n = 0; n < 150; n++)
    snprintf(text, sizeof text, "d/a rather long name, number %03d", n), close(creat(text, 0666));
  struct dirent **list;
  int count = T(scandir("d", &list, NULL, alphasort));
  for (int n = 0; n < count; n++) printf("%s %d\n", list[n]->d_name, list[n]->d_type);
}

static void escapes(void) {
  __wasi_fd_t f;
  const char *paths[] = {"..", "../x", "d/../../x", "/etc/passwd", "out/x", "up/x", "d/../in.txt"};
  T(symlink("..", "up")), T(symlink("/etc", "root"));
  for (size_t n = 0; n < sizeof paths / sizeof *paths; n++) {
    __wasi_filestat_t status;
    printf("%s\n", paths[n]);
    T(__wasi_path_open(3, 1, paths[n], __WASI_OFLAGS_CREAT, __WASI_RIGHTS_FD_WRITE, 0, 0, &f));
    T(__wasi_path_filestat_get(3, 1, paths[n], &status));
  }
  T(__wasi_path_create_directory(3, "../x")), T(__wasi_path_rename(3, "in.txt", 3, "out/x"));
  T(__wasi_path_link(3, 0, "in.txt", 3, "../x")), T(__wasi_path_unlink_file(3, "out/x"));
  T(__wasi_path_create_directory(3, "\xff")), T(__wasi_path_create_directory(99, "x"));
}

int main(void) {
  contents(), names(), escapes();
  struct timespec before, after;
  clock_gettime(CLOCK_MONOTONIC, &before);
  T(usleep(20000));
  clock_gettime(CLOCK_MONOTONIC, &after);
  T((after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec >= 20000000);
  T(poll(&(struct pollfd){1, POLLOUT}, 1, 60000)), T(isatty(1)), T(fstat(1, &s)), T(s.st_mode);
  T(lseek(0, 0, SEEK_CUR)), T(close(2)), T(write(2, "x", 1));
}
