//! The `ccgen` command again: Cargo builds only a package's own binaries for its tests.

fn main() -> std::process::ExitCode {
    ccgen::main(std::env::args_os())
}
