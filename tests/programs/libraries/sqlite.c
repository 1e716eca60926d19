/* Fills, indexes, joins and updates tables in an SQLite database in memory. */
#include "libc.h"
#include "sqlite3.h"

static const char script[] =
    "create table parts(id integer primary key, name text, maker int, price int);"
    "create table makers(id integer primary key, name text);"
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 400)"
    "  insert into parts select i, printf('part-%x', i * 2654435761 % 65521), i % 13,"
    "  i * i % 997 from n;"
    "insert into makers select distinct maker, 'maker ' || maker from parts;"
    "create index by_name on parts(name);"
    "update parts set price = price * 2 where name like '%a%';"
    "delete from parts where id % 7 = 0;"
    "select m.name, count(*), sum(price), max(p.name) from parts p join makers m on m.id = maker"
    "  group by m.name order by 3 desc limit 4;"
    "select count(*), min(id) from parts where name between 'part-4' and 'part-9';";

static int no_randomness(sqlite3_vfs *files, int count, char *bytes) {
  memset(bytes, 1, count);
  return count;
}

int sqlite3_os_init(void) {
  static sqlite3_vfs no_files = {1, 64, 256, .zName = "none", .xRandomness = no_randomness};
  return sqlite3_vfs_register(&no_files, 1);
}

int sqlite3_os_end(void) { return SQLITE_OK; }

static int print_row(void *unused, int count, char **values, char **names) {
  for (int i = 0; i < count; i++) printf("%s%c", values[i], i + 1 < count ? '|' : '\n');
  return 0;
}

int main(void) {
  sqlite3 *database;
  if (sqlite3_open(":memory:", &database) || sqlite3_exec(database, script, print_row, NULL, NULL)) {
    printf("%s\n", sqlite3_errmsg(database));
    return 1;
  }
  return sqlite3_close(database);
}
