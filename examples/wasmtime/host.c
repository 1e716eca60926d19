/* `host MODULE.cwasm EXPORT [ARG...]` calls an export in the stock Wasmtime runtime.
   The runtime's wheel has no headers, so the few parts of its C API are declared here. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct { size_t size; void *data; } vector;
typedef struct { uint64_t opaque[4]; } handle;
typedef struct { uint8_t kind; handle of; } item;
typedef union { int64_t i64; double f64; char size[16]; } raw_value;
typedef void *callback(void *, void *, raw_value *, size_t);
enum { I64 = 1, F64 = 3 };

void *wasm_config_new(void), *wasm_engine_new_with_config(void *), *wasi_config_new(void);
void wasmtime_config_concurrency_support_set(void *, bool), wasmtime_config_gc_support_set(void *, bool);
void *wasmtime_module_deserialize_file(void *, const char *, void **);
void *wasmtime_store_new(void *, void *, void *), *wasmtime_store_context(void *);
bool wasi_config_set_argv(void *, size_t, char **);
void wasi_config_inherit_stdin(void *), wasi_config_inherit_stdout(void *), wasi_config_inherit_stderr(void *);
void *wasmtime_context_set_wasi(void *, void *), *wasmtime_linker_new(void *), *wasmtime_linker_define_wasi(void *);
void *wasm_valtype_new(uint8_t), wasm_valtype_vec_new(vector *, size_t, void **), *wasm_functype_new(vector *, vector *);
void *wasmtime_linker_define_func_unchecked(void *, const char *, size_t, const char *, size_t, void *, callback *, void *, void *);
void *wasmtime_linker_instantiate(void *, void *, void *, handle *, void **);
bool wasmtime_instance_export_get(void *, handle *, const char *, size_t, item *);
void *wasmtime_func_call(void *, handle *, void *, size_t, void *, size_t, void **);
bool wasmtime_error_exit_status(void *, int *);
void wasmtime_error_message(void *, vector *), wasm_trap_message(void *, vector *);

static void stop(vector *message, int status) {
  fprintf(stderr, "%.*s\n", (int)message->size, (char *)message->data);
  exit(status);
}

static void check(void *error) {
  int status;
  vector message;
  if (!error) return;
  if (wasmtime_error_exit_status(error, &status)) exit(status);
  wasmtime_error_message(error, &message);
  stop(&message, 1);
}

/* The import `host.scale`: an i64 times an f64. */
static void *scale(void *data, void *caller, raw_value *values, size_t count) {
  values[0].f64 = values[0].i64 * values[1].f64;
  return NULL;
}

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  void *config = wasm_config_new();
  /* The precompiler is built without these features. */
  wasmtime_config_concurrency_support_set(config, false);
  wasmtime_config_gc_support_set(config, false);
  void *engine = wasm_engine_new_with_config(config), *module, *trap = NULL;
  check(wasmtime_module_deserialize_file(engine, argv[1], &module));

  void *context = wasmtime_store_context(wasmtime_store_new(engine, NULL, NULL));
  void *wasi = wasi_config_new(), *linker = wasmtime_linker_new(engine);
  wasi_config_set_argv(wasi, argc - 2, argv + 2);
  wasi_config_inherit_stdin(wasi);
  wasi_config_inherit_stdout(wasi);
  wasi_config_inherit_stderr(wasi);
  check(wasmtime_context_set_wasi(context, wasi));
  check(wasmtime_linker_define_wasi(linker));
  vector parameters, results;
  wasm_valtype_vec_new(&parameters, 2, (void *[]){wasm_valtype_new(I64), wasm_valtype_new(F64)});
  wasm_valtype_vec_new(&results, 1, (void *[]){wasm_valtype_new(F64)});
  void *type = wasm_functype_new(&parameters, &results);
  check(wasmtime_linker_define_func_unchecked(linker, "host", 4, "scale", 5, type, scale, NULL, NULL));

  handle instance;
  item export;
  check(wasmtime_linker_instantiate(linker, context, module, &instance, &trap));
  if (!trap && !wasmtime_instance_export_get(context, &instance, argv[2], strlen(argv[2]), &export)) return 2;
  if (!trap) check(wasmtime_func_call(context, &export.of, NULL, 0, NULL, 0, &trap));
  if (!trap) return 0;
  vector message;
  wasm_trap_message(trap, &message);
  stop(&message, 134);
}
