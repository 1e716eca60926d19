//! Takes the steps that QEMU has loaded, and answers each on the serial port.

#![no_std]
#![no_main]

extern crate alloc;

#[path = "../../../../tests/embedders/proposals.rs"]
mod proposals;
#[path = "../../../../tests/embedders/steps.rs"]
mod steps;

use alloc::{format, vec, vec::Vec};
use core::fmt::Write;
use steps::{Answer, Kind, Step};
use wasmtime::error::Context;
use wasmtime::{Caller, Engine, Extern, ExternRef, Instance, Linker, Module, Result, Val, ValType};

/// Its data is what a module has printed.
type Store = wasmtime::Store<Vec<u8>>;

struct Runner {
    store: Store,
    linker: Linker<Vec<u8>>,
    instances: Vec<Option<Instance>>,
}

/// QEMU's `-icount` makes this exact.
fn instructions() -> u64 {
    loop {
        let [high, low, again]: [u32; 3];
        // SAFETY: reading a counter has no effect.
        unsafe {
            core::arch::asm!("rdinstreth {}", "rdinstret {}", "rdinstreth {}", out(reg) high, out(reg) low, out(reg) again);
        }
        if high == again {
            return u64::from(high) << 32 | u64::from(low);
        }
    }
}

#[unsafe(no_mangle)]
fn firmware_main() -> Result<()> {
    // SAFETY: this memory is past the heap, and nothing writes it.
    let loaded =
        unsafe { core::slice::from_raw_parts(steps::STEPS as _, steps::MODULES - steps::STEPS) };
    let (is_pulley, steps): (bool, Vec<Step>) = postcard::from_bytes(loaded).unwrap();
    let mut config = board::config();
    proposals::configure(&mut config, is_pulley)?;
    let engine = Engine::new(&config)?;
    let (store, linker) = (Store::new(&engine, Vec::new()), linker(&engine)?);
    let mut runner = Runner { store, linker, instances: Vec::new() };
    for step in steps {
        let start = instructions();
        let results = runner.take(step).map_err(|error| format!("{error:?}"));
        let (instructions, printed) =
            (instructions() - start, core::mem::take(runner.store.data_mut()));
        for byte in postcard::to_allocvec(&Answer { results, printed, instructions }).unwrap() {
            write!(board::Serial, "{byte:02x}")?;
        }
        writeln!(board::Serial)?;
    }
    Ok(())
}

/// Of WASI, the benchmarks need only output and an exit.
fn linker(engine: &Engine) -> Result<Linker<Vec<u8>>> {
    let mut linker = Linker::new(engine);
    let write = |mut caller: Caller<Vec<u8>>, _: u32, vector: u32, _: u32, _: u32| {
        let memory = caller.get_export("memory").unwrap().into_memory().unwrap();
        let (memory, printed) = memory.data_and_store_mut(&mut caller);
        let word = |at: u32| u32::from_le_bytes(*memory[at as usize..].first_chunk().unwrap());
        printed.extend(&memory[word(vector) as usize..][..word(vector + 4) as usize]);
        0
    };
    let exit = |status: i32| -> Result<()> { wasmtime::bail!("exit {status}") };
    linker.allow_shadowing(true).func_wrap("wasi_snapshot_preview1", "fd_write", write)?;
    linker.func_wrap("wasi_snapshot_preview1", "proc_exit", exit)?;
    Ok(linker)
}

impl Runner {
    fn take(&mut self, step: Step) -> Result<Vec<(Kind, u64)>> {
        let store = &mut self.store;
        let mut results = Vec::new();
        match step {
            Step::Instantiate { start, bytes } => {
                let code =
                    core::ptr::slice_from_raw_parts_mut((steps::MODULES + start) as _, bytes);
                let instance = self.instances.push_mut(None);
                // SAFETY: board-host made these bytes, and nothing writes them.
                let module = unsafe {
                    Module::deserialize_raw(store.engine(), code.as_ref().unwrap().into())?
                };
                *instance = Some(self.linker.instantiate(&mut *store, &module)?);
            }
            Step::Register { instance, name } => {
                let instance = self.instances[instance].context("no such instance")?;
                self.linker.instance(&mut *store, &name, instance)?;
            }
            Step::Use { instance, export, arguments } => {
                let instance = self.instances[instance].context("no such instance")?;
                match instance.get_export(&mut *store, &export).context("no such export")? {
                    Extern::Global(global) => results.push(global.get(&mut *store)),
                    Extern::Func(function) => {
                        let (ty, mut words) = (function.ty(&*store), arguments.into_iter());
                        let arguments = ty.params().map(|ty| value(store, &ty, &mut words));
                        let arguments = arguments.collect::<Result<Vec<_>>>()?;
                        results = vec![Val::I32(0); ty.results().len()];
                        let outcome = function.call(&mut *store, &arguments, &mut results);
                        store.take_pending_exception();
                        outcome?;
                    }
                    _ => wasmtime::bail!("it is no function or global"),
                }
            }
        }
        Ok(results.iter().flat_map(|it| words(store, it)).collect())
    }
}

fn value(store: &mut Store, ty: &ValType, words: &mut impl Iterator<Item = u64>) -> Result<Val> {
    let mut next = || words.next().context("too few arguments");
    Ok(match (ty, next()?) {
        (ValType::I32, word) => Val::I32(word as i32),
        (ValType::I64, word) => Val::I64(word as i64),
        (ValType::F32, word) => Val::F32(word as u32),
        (ValType::F64, word) => Val::F64(word),
        (ValType::V128, low) => Val::V128((u128::from(next()?) << 64 | u128::from(low)).into()),
        (ValType::Ref(ty), 0) => Val::null_ref(ty.heap_type()),
        (ValType::Ref(_), word) => Val::ExternRef(Some(ExternRef::new(store, word)?)),
    })
}

fn words(store: &Store, value: &Val) -> Vec<(Kind, u64)> {
    vec![match *value {
        Val::I32(it) => (Kind::I32, (it as u32).into()),
        Val::I64(it) => (Kind::I64, it as u64),
        Val::F32(it) => (Kind::F32, it.into()),
        Val::F64(it) => (Kind::F64, it),
        Val::V128(it) => {
            return [0, 64].map(|low| (Kind::I64, (it.as_u128() >> low) as u64)).into();
        }
        Val::ExternRef(Some(it)) => {
            let word = it.data(store).ok().flatten().and_then(|data| data.downcast_ref());
            (Kind::External, word.copied().unwrap_or(u64::MAX))
        }
        Val::ExnRef(it) => (Kind::Exception, it.is_some().into()),
        _ => (Kind::Reference, value.ref_().is_some_and(|it| it.is_non_null()).into()),
    }]
}
