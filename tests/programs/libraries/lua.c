/* Runs a Lua script of calls, closures, tables, strings and garbage. */
#include "lauxlib.h"
#include "lualib.h"

static const char script[] =
    "local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end\n"
    "local seed = 7\n"
    "local function random(n) seed = (seed * 1103515245 + 12345) & 0x7fffffff return seed % n end\n"
    "local numbers = {}\n"
    "for i = 1, 500 do numbers[i] = random(10007) end\n"
    "table.sort(numbers, function(a, b) return a > b end)\n"
    "local Point = {}\n"
    "Point.__add = function(a, b) return setmetatable({x = a.x + b.x, y = a.y ~ b.y}, Point) end\n"
    "local sum = setmetatable({x = 0, y = 0}, Point)\n"
    "for i, n in ipairs(numbers) do sum = sum + {x = i * n, y = n} end\n"
    "local words, counts = {}, {}\n"
    "for i = 1, 300 do words[i] = ('w%d'):format(random(41)):rep(1 + i % 2) end\n"
    "local text = table.concat(words, ' ')\n"
    "for word in text:gmatch('%w+') do counts[word] = (counts[word] or 0) + 1 end\n"
    "local _, changes = text:upper():gsub('W(%d)', '%1')\n"
    "return ('%d %d %d %d %d\\n'):format(fib(17), sum.x, sum.y, counts.w7 or 0, changes)\n";

static void *allocate(void *unused, void *block, size_t old, size_t bytes) {
  return bytes ? realloc(block, bytes) : (free(block), NULL);
}

double floor(double x) {
  if (!(__builtin_fabs(x) < 0x1p52)) return x;
  double whole = (double)(int64_t)x;
  return whole > x ? whole - 1 : whole;
}

int main(void) {
  lua_State *lua = lua_newstate(allocate, NULL);
  luaL_requiref(lua, "_G", luaopen_base, 1);
  luaL_requiref(lua, "string", luaopen_string, 1);
  luaL_requiref(lua, "table", luaopen_table, 1);
  int failed = luaL_dostring(lua, script);
  printf("%s", lua_tostring(lua, -1));
  lua_close(lua);
  return failed;
}
