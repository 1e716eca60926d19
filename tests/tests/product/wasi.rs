//! WASI, against Wasmtime.

use ccgen_tests::campaign::engine::{self, Effects};
use ccgen_tests::programs::{CLANG, hosted, source_folder};
use ccgen_tests::{Folder, Run, TARGETS, counting, skip, tool};
use rayon::prelude::*;
use std::path::PathBuf;

fn program(name: &str) -> Option<PathBuf> {
    tool(CLANG)?;
    if !engine::library().exists() {
        skip("Wasmtime is missing; scripts/install-tools installs it");
        return None;
    }
    Some(hosted(&source_folder().join("wasi").join(name), true, &["-O1", "-w"]).unwrap())
}

#[test]
fn files_behave_as_in_wasmtime_and_nothing_leaves_the_folder() {
    let Some(wasm) = program("files.c") else { return };
    let prepare = |folder: &Folder| {
        folder.write("in.txt", "Hello, files!\n");
        std::os::unix::fs::symlink("..", folder.path("out")).unwrap();
    };
    let wanted = Effects::in_wasmtime(&wasm, &[], prepare).unwrap();
    assert!(wanted.finished.stdout.contains("\"out/x\"): 63"), "{:?}", wanted.finished);
    for options in [&["--isa", "rv32im"][..], &["--isa", "aarch64", "--memory", "flat"]] {
        Effects::in_ccgen(options, &wasm, &[], prepare).unwrap().compare(&wanted).unwrap();
    }
}

#[test]
fn streams_and_sleeping_behave_as_in_wasmtime_also_under_qemu() {
    let (Some(wasm), Some(_)) = (program("streams.c"), tool("qemu-riscv32")) else { return };
    let wanted = Effects::in_wasmtime(&wasm, &[], |_| {}).unwrap();
    assert!(wanted.finished.stdout.contains("now() >= end: 1"), "{:?}", wanted.finished);
    Effects::in_ccgen(&["--isa", "tricore"], &wasm, &[], |_| {}).unwrap().compare(&wanted).unwrap();
    TARGETS[..3].par_iter().for_each(|target| {
        let executable = Folder::default();
        counting::lower(target, &wasm, &[], &executable.path("it")).unwrap();
        let mut qemu = counting::qemu_user(target).unwrap();
        assert_eq!(qemu.arg(executable.path("it")).finish(), wanted.finished, "{target}");
    });
}

/// A program that exits with what `call` gives. It has the path `x` at 0, and a buffer at 8.
fn exits_with(imports: &[(&str, &str)], call: &str) -> String {
    let import = |&(name, parameters): &(&str, &str)| {
        format!(
            "(import \"wasi_snapshot_preview1\" \"{name}\" (func ${name} (param {parameters}) (result i32)))"
        )
    };
    format!(
        r#"(module {} (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
          (memory 1) (data (i32.const 0) "x" "\00\00\00\00\00\00\00" "\00\00\00\00\01\00\00\00")
          (func (export "_start") (call $exit {call})))"#,
        String::from_iter(imports.iter().map(import))
    )
}

fn makes_folder(path: u32) -> String {
    let call =
        format!("(call $path_create_directory (i32.const 3) (i32.const {path}) (i32.const 1))");
    exits_with(&[("path_create_directory", "i32 i32 i32")], &call)
}

#[test]
fn a_program_has_only_the_folders_that_it_is_given_on_every_target() {
    let folder = Folder::with(&[("make.wat", &makes_folder(0)), ("bad.wat", &makes_folder(65536))]);
    for target in TARGETS {
        folder.write(format!("{target}/file"), "");
        folder.ccgen(&format!("lower --isa {target} make.wat --emit exe -o program")).succeeds();
        folder.ccgen(&format!("run --isa {target} program")).fails(8);
        folder.ccgen(&format!("run --isa {target} program --dir {target}::data")).succeeds();
        assert!(folder.path(target).join("x").is_dir());
    }
    assert!(folder.ccgen("run --isa rv32im bad.wat --dir .").fails(134).contains("out of bounds"));
    assert!(folder.ccgen("run --isa rv32im make.wat --dir none").fails(1).contains("`none`"));
}

#[test]
fn start_up_code_without_the_optional_calls_still_links_and_runs() {
    let Some(_) = tool("qemu-riscv32") else { return };
    let start = ".text\n.globl _start\n_start:\nla sp, __stack_top\ncall __ccgen_main\n\
                 .globl __ccgen_exit\n.globl __ccgen_write\n__ccgen_exit:\n__ccgen_write:\nli a7, 94\necall\n";
    let folder = Folder::with(&[("make.wat", &makes_folder(0)), ("start.s", start)]);
    folder.ccgen("lower --isa rv32im make.wat --emit obj -o make.o").succeeds();
    folder.ccgen("link --isa rv32im start.s make.o -o program").succeeds();
    folder.shell("qemu-riscv32 program").fails(8);
}

#[test]
fn an_image_has_only_the_calls_in_use_and_passes_on_the_host_s_errors() {
    let call = "(call $fd_write (i32.const 1) (i32.const 8) (i32.const 1) (i32.const 16))";
    let imports = [("fd_write", "i32 i32 i32 i32"), ("fd_prestat_get", "i32 i32")];
    let folder = Folder::with(&[("write.wat", &exits_with(&imports, call))]);
    let assembly = folder.ccgen("lower --isa rv32im write.wat").succeeds();
    assert!(assembly.contains("wasi_fd_write") && !assembly.contains("__ccgen_wasi"), "{assembly}");
    // 51 is `nospc`.
    folder.shell("ccgen run --isa rv32im write.wat >/dev/full").fails(51);
}
