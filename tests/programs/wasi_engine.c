/* Runs the WASI module on standard input in Wasmtime, as an independent engine. Exits with the
   program's status, 134 after a trap, 124 if it runs too long, and 125 if it cannot be run.
   Wasmtime's wheel has no headers, so what is used of its C API is declared here. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { TOO_LONG = 124, UNUSABLE = 125, TRAPPED = 134, FUEL = 200000000 };

void *wasm_config_new(void);
void wasmtime_config_consume_fuel_set(void *config, bool on);
void *wasm_engine_new_with_config(void *config);
void *wasmtime_store_new(void *engine, void *data, void *finaliser);
void *wasmtime_store_context(void *store);
void *wasmtime_context_set_fuel(void *context, uint64_t fuel);
void *wasmtime_context_get_fuel(void *context, uint64_t *fuel);
void *wasi_config_new(void);
bool wasi_config_set_argv(void *wasi, size_t count, const char **words);
void wasi_config_inherit_stdout(void *wasi);
void *wasmtime_context_set_wasi(void *context, void *wasi);
void *wasmtime_module_new(void *engine, const uint8_t *bytes, size_t count, void **module);
void *wasmtime_linker_new(void *engine);
void *wasmtime_linker_define_wasi(void *linker);
void *wasmtime_linker_module(void *linker, void *context, const char *name, size_t, void *module);
void *wasmtime_linker_get_default(void *linker, void *context, const char *name, size_t, void *out);
void *wasmtime_func_call(void *context, void *function, void *, size_t, void *, size_t, void **trap);
bool wasmtime_error_exit_status(void *error, int *status);

int main(void) {
  static uint8_t bytes[64 << 20];
  size_t count = fread(bytes, 1, sizeof bytes, stdin);
  void *config = wasm_config_new(), *wasi = wasi_config_new(), *module, *trap = NULL;
  wasmtime_config_consume_fuel_set(config, true);
  void *engine = wasm_engine_new_with_config(config), *linker = wasmtime_linker_new(engine);
  void *context = wasmtime_store_context(wasmtime_store_new(engine, NULL, NULL));
  wasi_config_set_argv(wasi, 1, (const char *[]){"program"});
  wasi_config_inherit_stdout(wasi);
  uint64_t start[8], fuel = 0;
  if (wasmtime_context_set_fuel(context, FUEL) || wasmtime_context_set_wasi(context, wasi) ||
      wasmtime_module_new(engine, bytes, count, &module) || wasmtime_linker_define_wasi(linker) ||
      wasmtime_linker_module(linker, context, "", 0, module) ||
      wasmtime_linker_get_default(linker, context, "", 0, start))
    return UNUSABLE;
  void *error = wasmtime_func_call(context, start, NULL, 0, NULL, 0, &trap);
  int status = 0;
  if (error ? wasmtime_error_exit_status(error, &status) : !trap) return status;
  wasmtime_context_get_fuel(context, &fuel);
  return fuel ? TRAPPED : TOO_LONG;
}
