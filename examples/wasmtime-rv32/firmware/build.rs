fn main() {
    println!("cargo::rustc-link-arg=-Tfirmware/memory.ld");
    println!("cargo::rerun-if-changed=memory.ld");
}
