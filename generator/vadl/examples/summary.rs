//! Loads each description that is named, and prints its diagnostics and its size.

fn main() {
    for path in std::env::args().skip(1) {
        let start = std::time::Instant::now();
        match ccgen_vadl::load_path(path.as_ref(), None) {
            Ok(ccgen_vadl::Loaded { isa, warnings, .. }) => {
                let (real, pseudo) = (isa.instructions.len(), isa.pseudos.len());
                print!("{}", warnings.render(false));
                println!("{path}: {real} instructions, {pseudo} pseudo, {:.1?}", start.elapsed());
            }
            Err(errors) => println!("{errors}"),
        }
    }
}
