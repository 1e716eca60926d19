/* Runs WebAssembly in Wasmtime, as an independent engine.

   `engine` runs the WASI program on standard input, for a limited time. `engine MODULE ARGUMENT...`
   runs one in the working folder, which it may use. Both exit with the program's status, 134 after a
   trap, 124 if it runs too long, and 125 if it cannot be run.

   `engine --calls MODULE` instantiates a module, and makes the call of each line of standard input:
   a function's name, its numbers of arguments and of results, and the two halves of each argument in
   hexadecimal. For the instantiation and each call it prints `trap`, or `ok` and the results' halves.

   Wasmtime's wheel has no headers, so what is used of its C API is declared here. */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { TOO_LONG = 124, UNUSABLE = 125, TRAPPED = 134, FUEL = 200000000, MOST_VALUES = 2000 };

typedef struct {
  uint64_t words[8];
} handle;

void *wasm_config_new(void);
void wasmtime_config_consume_fuel_set(void *config, bool on);
void wasmtime_config_shared_memory_set(void *config, bool on);
void wasmtime_config_wasm_custom_page_sizes_set(void *config, bool on);
void wasmtime_config_wasm_exceptions_set(void *config, bool on);
void wasmtime_config_wasm_relaxed_simd_deterministic_set(void *config, bool on);
void wasmtime_config_wasm_wide_arithmetic_set(void *config, bool on);
void *wasm_engine_new_with_config(void *config);
void *wasmtime_store_new(void *engine, void *data, void *finaliser);
void *wasmtime_store_context(void *store);
void *wasmtime_context_set_fuel(void *context, uint64_t fuel);
void *wasmtime_context_get_fuel(void *context, uint64_t *fuel);
bool wasmtime_context_take_exception(void *context, handle *exception);
void *wasi_config_new(void);
bool wasi_config_set_argv(void *wasi, size_t count, const char **words);
void wasi_config_inherit_stdin(void *wasi);
void wasi_config_inherit_stdout(void *wasi);
void wasi_config_inherit_stderr(void *wasi);
bool wasi_config_preopen_dir(void *wasi, const char *host, const char *guest, bool writable);
void *wasmtime_context_set_wasi(void *context, void *wasi);
void *wasmtime_module_new(void *engine, const uint8_t *bytes, size_t count, void **module);
void *wasmtime_instance_new(void *context, void *module, void *, size_t, handle *out, void **trap);
bool wasmtime_instance_export_get(void *context, handle *instance, const char *, size_t, handle *out);
void *wasmtime_linker_new(void *engine);
void *wasmtime_linker_define_wasi(void *linker);
void *wasmtime_linker_module(void *linker, void *context, const char *name, size_t, void *module);
void *wasmtime_linker_get_default(void *linker, void *context, const char *name, size_t, void *out);
void *wasmtime_func_call(void *context, void *function, void *, size_t, void *, size_t, void **trap);
void *wasmtime_func_call_unchecked(void *context, void *function, void *values, size_t, void **trap);
bool wasmtime_error_exit_status(void *error, int *status);

static int make_calls(void *context, void *module) {
  handle instance, export, exception;
  void *trap = NULL;
  bool failed = wasmtime_instance_new(context, module, NULL, 0, &instance, &trap) || trap;
  puts(failed ? "trap" : "ok");
  char name[100];
  size_t arguments, results;
  static uint64_t halves[2 * MOST_VALUES];
  while (!failed && scanf("%99s %zu %zu", name, &arguments, &results) == 3) {
    for (size_t n = 0; n < 2 * arguments; n++)
      if (scanf("%" SCNx64, &halves[n]) != 1) return UNUSABLE;
    if (!wasmtime_instance_export_get(context, &instance, name, strlen(name), &export))
      return UNUSABLE;
    trap = NULL;
    /* The function follows the byte that says what kind of export this is. */
    if (wasmtime_func_call_unchecked(context, &export.words[1], halves, MOST_VALUES, &trap) || trap) {
      wasmtime_context_take_exception(context, &exception);
      puts("trap");
      continue;
    }
    printf("ok");
    for (size_t n = 0; n < 2 * results; n++) printf(" %" PRIx64, halves[n]);
    puts("");
  }
  return 0;
}

int main(int argc, const char **argv) {
  static uint8_t bytes[64 << 20];
  bool makes_calls = argc > 2 && !strcmp(argv[1], "--calls"), is_timed = argc == 1;
  FILE *file = is_timed ? stdin : fopen(argv[1 + makes_calls], "rb");
  if (!file) return UNUSABLE;
  size_t count = fread(bytes, 1, sizeof bytes, file);
  void *config = wasm_config_new(), *wasi = wasi_config_new(), *module, *trap = NULL;
  wasmtime_config_consume_fuel_set(config, is_timed);
  wasmtime_config_shared_memory_set(config, true);
  wasmtime_config_wasm_custom_page_sizes_set(config, true);
  wasmtime_config_wasm_exceptions_set(config, true);
  wasmtime_config_wasm_relaxed_simd_deterministic_set(config, true);
  wasmtime_config_wasm_wide_arithmetic_set(config, true);
  void *engine = wasm_engine_new_with_config(config), *linker = wasmtime_linker_new(engine);
  void *context = wasmtime_store_context(wasmtime_store_new(engine, NULL, NULL));
  if (wasmtime_module_new(engine, bytes, count, &module)) return UNUSABLE;
  if (makes_calls) return make_calls(context, module);

  wasi_config_inherit_stdout(wasi);
  if (is_timed) {
    wasi_config_set_argv(wasi, 1, (const char *[]){"program"});
    if (wasmtime_context_set_fuel(context, FUEL)) return UNUSABLE;
  } else {
    wasi_config_set_argv(wasi, argc - 1, argv + 1);
    wasi_config_inherit_stdin(wasi);
    wasi_config_inherit_stderr(wasi);
    if (!wasi_config_preopen_dir(wasi, ".", "/", true)) return UNUSABLE;
  }
  handle start;
  if (wasmtime_context_set_wasi(context, wasi) || wasmtime_linker_define_wasi(linker) ||
      wasmtime_linker_module(linker, context, "", 0, module) ||
      wasmtime_linker_get_default(linker, context, "", 0, &start))
    return UNUSABLE;
  void *error = wasmtime_func_call(context, &start, NULL, 0, NULL, 0, &trap);
  int status = 0;
  if (error ? wasmtime_error_exit_status(error, &status) : !trap) return status;
  uint64_t fuel = 1;
  if (is_timed) wasmtime_context_get_fuel(context, &fuel);
  return fuel ? TRAPPED : TOO_LONG;
}
