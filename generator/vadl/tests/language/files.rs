//! Imports, inheritance, skipped sections and text encodings.

use crate::support::*;
use ccgen_vadl::{decode_text, load_files, load_path, load_path_with_library};

const BASE: &str = "
constant Hidden = 1
model Top () : Ex = { 2 }
instruction set architecture Core = {
  model Width () : Id = { W32 }
  constant W32 = 32  constant W64 = 64
  program counter PC : Bits<$Width()>
  format F : Bits<8> = { op : Bits<8> }
  model Op (name : Id, n : Ex) : IsaDefs = {
    instruction $name : F = {}  encoding $name = { op = $n }  assembly $name = mnemonic }
  $Op(First; Hidden)
}
instruction set architecture Left extending Core = { $Op(L; 2) }
instruction set architecture Right extending Core = { constant Hidden = 3  $Op(R; Hidden) }";

fn with_base(root: &str) -> Result<ccgen_vadl::Loaded, ccgen_vadl::Diagnostics> {
    load_files(
        "top/root.vadl",
        &[("top/root.vadl", root), ("top/base.vadl", BASE), ("dir/b", BASE)],
        None,
    )
}

#[test]
fn a_base_that_is_reached_twice_counts_once() {
    let root = "import base::{Left}  import base::Right  import base::Top
        instruction set architecture All extending Left, Right = { $Op(Own; $Top() + 2) }";
    let loaded = with_base(root).unwrap();
    let found: Vec<_> =
        loaded.isa.instructions.iter().map(|found| (&found.name[..], found.fixed_bits)).collect();
    assert_eq!(found, [("First", 1), ("L", 2), ("R", 3), ("Own", 4)]);
    assert_eq!((loaded.isa.address_width, loaded.files.len()), (32, 2));
    let origin = &loaded.isa.instructions[1].origin;
    assert_eq!((&origin.file[..], origin.line), ("base.vadl", 13));
}

#[test]
fn an_import_replaces_a_model() {
    let root = r#"import "../dir/b"::Core with ("Width=W64")  instruction set architecture X extending Core = {}"#;
    assert_eq!(with_base(root).unwrap().isa.address_width, 64);
}

#[test]
fn faulty_imports_are_refused() {
    for (root, expected) in [
        (
            "import base::Left  instruction set architecture X extending Core = {}",
            "no instruction set `Core`",
        ),
        ("import base::Lefft", "did you mean `Left`?"),
        ("import bass::Left", "there is no file `top/bass.vadl`"),
        (r#"import base::Left with ("Widht=W64")"#, "did you mean `Width`?"),
        (
            "import base::Left  instruction set architecture X extending Left = { $Op(L; 9) }",
            "`L` is defined twice",
        ),
        ("instruction set architecture X extending X = {}", "`X` extends itself"),
        ("// nothing", "defines no instruction set"),
    ] {
        let shown = with_base(root).unwrap_err().render(false);
        assert!(shown.contains(expected), "{shown}");
    }
    let cycle =
        [("a.vadl", "import b::B"), ("b.vadl", "import c::C"), ("c.vadl", "import \"./a\"::A")];
    let shown = load_files("a.vadl", &cycle, None).unwrap_err().render(false);
    assert!(shown.contains("imports itself") && shown.contains("b.vadl:1"), "{shown}");
}

#[test]
fn a_library_supplies_what_is_not_beside_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my cpu.VADL");
    std::fs::write(&path, "import base::Left  instruction set architecture X extending Left = {}")
        .unwrap();
    assert!(load_path(&path, None).is_err());
    let loaded = load_path_with_library(&path, &[("base.vadl", BASE)], None).unwrap();
    assert_eq!((loaded.isa.instructions.len(), loaded.files), (2, vec![path.clone()]));
    std::fs::write(folder.path().join("base.vadl"), BASE.replace("$Op(L; 2)", "")).unwrap();
    assert_eq!(
        load_path_with_library(&path, &[("base.vadl", BASE)], None).unwrap().isa.instructions.len(),
        1
    );
}

#[test]
fn other_sections_are_skipped_by_their_tokens() {
    let sections = r#"
        [htif] processor P implements Test with Abi = { [base : 0x80] memory region [RAM] D in M = { "}" } }
        micro architecture U implements Test = { stage S -> (x : T) = { -<{ } it's raw }>- } }
        [comment string : "//"] assembly description D for Abi = { grammar = { A @op : ?(x) "{" ; } }"#;
    assert_eq!(load_whole(&(description("") + sections)), load(""));
}

#[test]
fn text_is_the_same_however_it_is_saved() {
    let text = format!("// Größe\n{}", description(&instruction("\tA := 1")));
    let (windows, marked) = (text.replace('\n', "\r\n"), format!("\u{feff}{text}"));
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let savings: [Vec<u8>; 5] = [
        windows.clone().into(),
        text.replace('\n', "\r").into(),
        marked.clone().into(),
        utf16(&format!("\u{feff}{windows}"), u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
    ];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("test.vadl");
    let load = |bytes: &[u8]| {
        std::fs::write(&path, bytes).unwrap();
        load_path(&path, None).map(|loaded| loaded.isa)
    };
    let latin1 = |text: &str| Vec::from_iter(text.chars().map(|c| c as u8));
    for bytes in &savings {
        assert_eq!(decode_text(bytes), text);
    }
    for bytes in savings.iter().chain([&latin1(&text)]) {
        assert_eq!(load(bytes).unwrap(), load_whole(&text));
    }
    for bytes in [
        utf16(&text, u16::to_le_bytes),
        utf16(&text, u16::to_be_bytes),
        marked.chars().flat_map(|c| u32::from(c).to_le_bytes()).collect(),
        latin1(&text.replace("mnemonic", "\"größe\"")),
        latin1(&text.replace("Out", "Größe")),
    ] {
        let shown = load(&bytes).unwrap_err().to_string();
        assert!(
            shown.contains("test.vadl:") && shown.contains("save the file as UTF-8"),
            "{shown}"
        );
    }
    assert!(load_path(folder.path(), None).unwrap_err().to_string().contains("cannot read"));
}
