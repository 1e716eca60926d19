//! What Wasmtime offers beyond the specification. Each check prints its name once it has passed.

use std::sync::atomic::{AtomicBool, Ordering};
use wasmtime::{
    Caller, Collector, Config, Engine, Extern, Func, Instance, Linker, MemoryType, Module, Result,
    SharedMemory, Store, Trap, WasmBacktrace, WasmParams, WasmResults, ensure,
};

pub fn check() -> Result<()> {
    let checks: [(&str, fn() -> Result<()>); 10] = [
        ("copies", copies),
        ("fuel", fuel),
        ("epochs", epochs),
        ("async", yields),
        ("backtraces", backtraces),
        ("unwinding", unwinding),
        ("collections", collections),
        ("threads", threads),
        ("nans", nans),
        ("veneers", veneers),
    ];
    checks.into_iter().try_for_each(|(name, check)| check().map(|()| println!("{name}")))
}

fn store(configure: impl FnOnce(&mut Config) -> &mut Config) -> Result<Store<()>> {
    Ok(Store::new(&Engine::new(configure(&mut Config::default()))?, ()))
}

/// Calls the export `f` of a new instance.
fn call<P: WasmParams, R: WasmResults>(
    store: &mut Store<()>,
    text: &str,
    imports: &[Extern],
    arguments: P,
) -> Result<R> {
    let module = Module::new(store.engine(), text)?;
    let instance = Instance::new(&mut *store, &module, imports)?;
    instance.get_typed_func(&mut *store, "f")?.call(store, arguments)
}

fn trap<T>(outcome: Result<T>) -> Option<Trap> {
    outcome.err()?.downcast().ok()
}

/// Counts down from its argument, calling a function that is not a leaf.
const COUNT: &str = r#"(module
  (func $less (param i32) (result i32) (i32.sub (local.get 0) (i32.const 1)))
  (func (export "f") (param i32) (result i32) (local i32)
    (loop (local.set 1 (i32.add (local.get 1) (local.get 0)))
          (br_if 0 (local.tee 0 (call $less (local.get 0)))))
    (local.get 1)))"#;

fn copies() -> Result<()> {
    let text = r#"(module (memory 1) (data (i32.const 1) "0123456789abcdefghijklmnopqrstu")
      (func (export "f") (param i32 i32) (result i64)
        (memory.copy (local.get 0) (local.get 1) (i32.const 31))
        (i64.xor (i64.load (local.get 0)) (i64.load offset=23 (local.get 0)))))"#;
    let found: u64 = call(&mut Store::new(&Engine::default(), ()), text, &[], (67, 1))?;
    ensure!(found == u64::from_le_bytes(*b"01234567") ^ u64::from_le_bytes(*b"nopqrstu"));
    Ok(())
}

fn fuel() -> Result<()> {
    let mut store = store(|it| it.consume_fuel(true))?;
    store.set_fuel(10_000)?;
    ensure!(call::<_, i32>(&mut store, COUNT, &[], 100)? == 5050);
    ensure!((8000..9000).contains(&store.get_fuel()?), "{} is left", store.get_fuel()?);
    ensure!(trap(call::<_, i32>(&mut store, COUNT, &[], 0)) == Some(Trap::OutOfFuel));
    Ok(())
}

fn epochs() -> Result<()> {
    let mut store = store(|it| it.epoch_interruption(true))?;
    let (engine, is_done) = (store.engine().clone(), AtomicBool::new(false));
    let module = Module::new(&engine, r#"(module (func (export "f") (loop (br 0))))"#)?;
    let spin =
        Instance::new(&mut store, &module, &[])?.get_typed_func::<(), ()>(&mut store, "f")?;
    store.set_epoch_deadline(20);
    let outcome = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                std::thread::sleep(std::time::Duration::from_millis(5));
                engine.increment_epoch();
            }
        });
        let outcome = spin.call(&mut store, ());
        is_done.store(true, Ordering::Relaxed);
        outcome
    });
    ensure!(trap(outcome) == Some(Trap::Interrupt));
    Ok(())
}

fn yields() -> Result<()> {
    let text = r#"(module (import "" "" (func $wait (param f64) (result f64)))
      (func (export "f") (param i32 f64) (result f64) (local f64)
        (loop (local.set 2 (f64.add (local.get 2) (call $wait (local.get 1))))
              (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1)))))
        (local.get 2)))"#;
    let mut store = store(|it| it.consume_fuel(true))?;
    store.set_fuel(u64::MAX)?;
    store.fuel_async_yield_interval(Some(37))?;
    let mut linker = Linker::new(store.engine());
    linker.func_wrap_async("", "", |_, (x,): (f64,)| {
        let mut has_waited = false;
        Box::new(std::future::poll_fn(move |context| {
            context.waker().wake_by_ref();
            match std::mem::replace(&mut has_waited, true) {
                true => std::task::Poll::Ready(2.0 * x),
                false => std::task::Poll::Pending,
            }
        }))
    })?;
    pollster::block_on(async {
        let module = Module::new(store.engine(), text)?;
        let instance = linker.instantiate_async(&mut store, &module).await?;
        let sum = instance.get_typed_func::<(i32, f64), f64>(&mut store, "f")?;
        ensure!(sum.call_async(&mut store, (100, 1.25)).await? == 250.0);
        Ok(())
    })
}

const NESTED: &str = r#"(module (import "" "" (func $host))
  (func $inner (param i32) (result i32) (call $host) (i32.div_u (i32.const 1) (local.get 0)))
  (func $middle (param i32) (result i32) (i32.add (call $inner (local.get 0)) (local.get 0)))
  (func $outer (export "f") (param i32) (result i32) (i32.mul (call $middle (local.get 0)) (local.get 0))))"#;

fn backtraces() -> Result<()> {
    let mut store = store(|it| it)?;
    let idle = Func::wrap(&mut store, || {});
    let error = call::<_, i32>(&mut store, NESTED, &[idle.into()], 0).unwrap_err();
    let frames = error.downcast_ref::<WasmBacktrace>().unwrap().frames().iter();
    ensure!(frames.filter_map(|it| it.func_name()).eq(["inner", "middle", "outer"]), "{error:?}");
    ensure!(error.downcast_ref() == Some(&Trap::IntegerDivisionByZero));
    let endless = r#"(module (func $f (export "f") (call $f) (call $f)))"#;
    ensure!(trap(call::<_, ()>(&mut store, endless, &[], ())) == Some(Trap::StackOverflow));
    Ok(())
}

/// The system's unwinder gets through compiled code, by its call-frame information.
#[inline(never)]
fn unwinding() -> Result<()> {
    let mut store = store(|it| it)?;
    let look = Func::wrap(&mut store, || {
        let frames = std::backtrace::Backtrace::force_capture().to_string();
        ensure!(frames.contains("embedder::main"), "the unwinder stops early:\n{frames}");
        Ok(())
    });
    call::<_, i32>(&mut store, NESTED, &[look.into()], 1).map(drop)
}

/// Each frame of a recursion holds the only references to some objects, while the heap is collected.
fn collections() -> Result<()> {
    let text = r#"(module (import "" "" (func $collect))
      (type $box (struct (field i64)))
      (tag $thrown (param (ref $box)))
      (func $box (param i64) (result (ref $box)) (struct.new $box (local.get 0)))
      (func $throw (param i64) (call $collect) (throw $thrown (call $box (local.get 0))))
      (func $f (export "f") (param $n i64) (result i64) (local $a (ref $box)) (local $b (ref $box))
        (if (i64.eqz (local.get $n)) (then (return (i64.const 0))))
        (drop (call $box (i64.const -1)))
        (local.set $a (call $box (local.get $n)))
        (local.set $b (block (result (ref $box))
          (try_table (catch $thrown 0) (call $throw (i64.const 1000))) (unreachable)))
        (call $collect)
        (call $f (i64.sub (local.get $n) (i64.const 1)))
        (drop (call $box (i64.const -1)))
        (i64.add (struct.get $box 0 (local.get $a)))
        (i64.add (struct.get $box 0 (local.get $b)))))"#;
    for collector in [Collector::Copying, Collector::DeferredReferenceCounting] {
        let mut store = store(|it| {
            it.collector(collector)
                .wasm_gc(true)
                .wasm_function_references(true)
                .wasm_exceptions(true)
        })?;
        let collect = Func::wrap(&mut store, |mut caller: Caller<()>| caller.gc(None));
        let sum: i64 = call(&mut store, text, &[collect.into()], 20i64)?;
        ensure!(sum == 20_210, "{collector:?} gives {sum}");
    }
    Ok(())
}

/// Threads count in neighbouring bytes and halves, by additions and by compare-and-swap.
fn threads() -> Result<()> {
    let text = r#"(module (import "" "" (memory 1 1 shared))
      (func (export "f") (param $n i32) (local $old i64)
        (loop
          (drop (i32.atomic.rmw8.add_u (i32.const 1) (i32.const 1)))
          (drop (i32.atomic.rmw16.sub_u (i32.const 2) (i32.const -1)))
          (drop (i32.atomic.rmw.add (i32.const 4) (i32.const 1)))
          (loop (br_if 0 (i64.ne (local.tee $old (i64.atomic.load (i32.const 8)))
            (i64.atomic.rmw.cmpxchg (i32.const 8) (local.get $old) (i64.add (local.get $old) (i64.const 1))))))
          (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))))"#;
    let (engine, rounds) = (Engine::new(Config::default().shared_memory(true))?, 1_000_003u32);
    let memory = SharedMemory::new(&engine, MemoryType::shared(1, 1))?;
    let module = Module::new(&engine, text)?;
    let count = || -> Result<()> {
        let mut store = Store::new(&engine, ());
        let instance = Instance::new(&mut store, &module, &[memory.clone().into()])?;
        instance.get_typed_func(&mut store, "f")?.call(&mut store, rounds)
    };
    std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(count)).into_iter().try_for_each(|it| it.join().unwrap())
    })?;
    let read = r#"(module (import "" "" (memory 1 1 shared))
      (func (export "f") (result i32 i32 i64) (i32.load (i32.const 0)) (i32.load (i32.const 4)) (i64.load (i32.const 8))))"#;
    let found: (u32, u32, u64) = call(&mut Store::new(&engine, ()), read, &[memory.into()], ())?;
    let total = 4 * rounds;
    ensure!(found == (total << 16 | (total & 0xff) << 8, total, total.into()), "{found:?}");
    Ok(())
}

fn nans() -> Result<()> {
    let text = r#"(module (func (export "f") (param i32 i64) (result i32 i64)
      (i32.reinterpret_f32 (f32.add (f32.reinterpret_i32 (local.get 0)) (f32.const 1)))
      (i64.reinterpret_f64 (f64.sqrt (f64.reinterpret_i64 (local.get 1))))))"#;
    let mut store = store(|it| it.cranelift_nan_canonicalization(true))?;
    let found: (u32, u64) = call(&mut store, text, &[], (0xffc1_2345u32, u64::MAX))?;
    ensure!(found == (0x7fc0_0000, 0x7ff8 << 48), "{found:x?}");
    Ok(())
}

/// Calls go both ways across more than a short call reaches.
fn veneers() -> Result<()> {
    let text = r#"(module
      (func $first (export "f") (param i32) (result i32)
        (if (result i32) (local.get 0) (then (i32.add (call $last (local.get 0)) (i32.const 1))) (else (i32.const 0))))
      (func) (func) (func)
      (func $last (param i32) (result i32) (return_call $first (i32.sub (local.get 0) (i32.const 1)))))"#;
    let settings = [
        (
            "padding_between_functions",
            if cfg!(target_arch = "aarch64") { "36000000" } else { "300000" },
        ),
        ("force_jump_veneer", "true"),
    ];
    for (name, value) in settings {
        let name = format!("wasmtime_linkopt_{name}");
        // SAFETY: these settings only move code.
        let mut store = store(|it| unsafe { it.cranelift_flag_set(&name, value) })?;
        ensure!(call::<_, i32>(&mut store, text, &[], 10)? == 10);
        // A veneer leaves alone every register that holds an argument.
        let (types, values) = ("i32 ".repeat(30), "(local.get 0) ".repeat(30));
        let sum = String::from_iter((0..30).map(|it| format!("(i32.add (local.get {it}))")));
        let many = format!(
            r#"(module (func $sum (param {types}) (result i32) (i32.const 0) {sum})
                 (func (export "f") (param i32) (result i32) (call $sum {values})))"#
        );
        ensure!(call::<_, i32>(&mut store, &many, &[], 7)? == 210);
    }
    Ok(())
}
