//! The `ccgen` command.

fn main() -> std::process::ExitCode {
    ccgen::main(std::env::args_os())
}
