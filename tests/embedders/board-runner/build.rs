fn main() {
    println!("cargo::rustc-link-arg=-Tboard-runner/memory.ld");
    println!("cargo::rerun-if-changed=memory.ld");
}
