//! The assembly that runs one instruction after another on prepared registers.

/// A program that runs cases, and how it lays out their records.
///
/// A record is a list of 8-byte slots: the instruction's address, a status word, each register of
/// [`Harness::files`] (in two slots, if it is wider), and then some memory. For each record from `oracle_records` to `oracle_end`,
/// the program loads the registers and jumps to the address. At a landing it stores the registers
/// back, and the landing's own address in the first slot. At the end it writes all records out.
#[derive(Clone, Debug)]
pub struct Harness {
    /// The register files in a record, by their names in the description.
    pub files: &'static [&'static str],
    /// The registers that the program keeps for itself, or that have no storage.
    pub reserved: &'static [&'static str],
    /// The bits of the status word that a case may set.
    pub status_mask: u64,
    /// Whether an instruction on singles needs ones above them in a file other than the first.
    pub boxes_singles: bool,
    /// The assembly of a landing.
    pub landing: &'static str,
    /// The assembly that defines `__ccgen_main`, for records of the given size.
    pub program: fn(usize) -> String,
    /// Why the instruction of this name cannot be run as a case.
    pub skips: fn(&str) -> Option<&'static str>,
    /// Whether to draw another case in place of this text, which reads these values.
    pub avoids: fn(&str, &[u64]) -> bool,
}

/// The offset of the first register in a record.
pub const REGISTERS: usize = 16;

fn each(indices: impl Iterator<Item = usize>, line: impl Fn(usize, usize) -> String) -> String {
    indices.map(|index| line(index, REGISTERS + 8 * index) + "\n").collect()
}

/// The harness for RISC-V with registers of `bits` bits, and with or without those for doubles.
pub fn riscv(bits: u8, doubles: bool) -> Harness {
    fn program(width: char, floats: usize, size: usize) -> String {
        let all = |op| {
            each((1..32).filter(|n| !(3..5).contains(n)), |n, at| {
                format!("{op}{width} x{n}, {at}(gp)")
            }) + &each(32..32 + floats, |n, at| format!("f{op}d f{}, {at}(gp)", n - 32))
        };
        let (loads, stores) = (all('l'), all('s'));
        format!(
            "__ccgen_main: la gp, oracle_records\nnext:\n{loads}l{width} tp, 0(gp)\njr tp\n\
             landed: s{width} tp, 0(gp)\n{stores}addi gp, gp, {size}\nla a2, oracle_end\nbne gp, a2, next\n\
             la s0, oracle_records\nmv s1, a2\nmore: li a0, 1\nmv a1, s0\nsub a2, s1, s0\ncall __ccgen_write\n\
             add s0, s0, a0\nbltu s0, s1, more\nli a0, 0\ncall __ccgen_exit\n"
        )
    }
    Harness {
        files: if doubles { &["X", "FR"] } else { &["X"] },
        reserved: &["gp", "tp"],
        status_mask: 0,
        skips: |name| match name {
            _ if name.starts_with("CZERO") => Some("QEMU 7.2 lacks Zicond"),
            _ if name.starts_with("SC_") => Some("it depends on an earlier `lr`"),
            _ => None,
        },
        // QEMU 7.2 counts on into the upper half.
        avoids: |text, values| text.starts_with("ctzw") && values.iter().any(|&it| it as u32 == 0),
        boxes_singles: true,
        landing: "jal tp, landed",
        program: match (bits, doubles) {
            (32, false) => |size| program('w', 0, size),
            (32, true) => |size| program('w', 32, size),
            (_, false) => |size| program('d', 0, size),
            (_, true) => |size| program('d', 32, size),
        },
    }
}

/// The harness for AArch64.
pub fn aarch64() -> Harness {
    fn program(size: usize) -> String {
        let all = |op| {
            each((0..31).filter(|n| !(17..19).contains(n)), |n, at| {
                format!("{op} x{n}, [x18, #{at}]")
            }) + &each((32..96).step_by(2), |n, at| format!("{op} q{}, [x18, #{at}]", n / 2 - 16))
        };
        let address = |to, of| format!("adrp {to}, {of}\nadd {to}, {to}, #:lo12:{of}\n");
        let (loads, stores, stack) = (all("ldr"), all("str"), REGISTERS + 8 * 31);
        let (first, end) = (address("x18", "oracle_records"), address("x2", "oracle_end"));
        let start = address("x19", "oracle_records");
        format!(
            "__ccgen_main: {first}next: ldr x17, [x18, #8]\nmsr nzcv, x17\n\
             ldr x17, [x18, #{stack}]\nmov sp, x17\n{loads}ldr x17, [x18]\nbr x17\n\
             landed: str x17, [x18]\nmrs x17, nzcv\nstr x17, [x18, #8]\n\
             mov x17, sp\nstr x17, [x18, #{stack}]\n{stores}add x18, x18, #{size}\n{end}cmp x18, x2\nb.ne next\n\
             {start}mov x20, x2\nmore: mov x0, #1\nmov x1, x19\nsub x2, x20, x19\nbl __ccgen_write\n\
             add x19, x19, x0\ncmp x19, x20\nb.lo more\nmov x0, #0\nbl __ccgen_exit\n"
        )
    }
    Harness {
        files: &["Gpr", "Vreg"],
        reserved: &["x17", "x18"],
        status_mask: 0xf000_0000,
        boxes_singles: false,
        skips: |_| None,
        avoids: |_, _| false,
        landing: "adr x17, 0\nb landed",
        program,
    }
}

/// Whether the text starts with one of TriCore's float mnemonics.
pub fn is_tricore_float(text: &str) -> bool {
    let mnemonic = text.split(' ').next().unwrap_or_default();
    mnemonic.ends_with(".f") || ["ftoiz", "ftouz", "itof", "utof"].contains(&mnemonic)
}

/// The harness for TriCore.
pub fn tricore() -> Harness {
    fn program(size: usize) -> String {
        let addresses = || (18..32).filter(|&n| n != 27);
        let loads = each(0..16, |n, at| format!("ld.w d{n}, [a0]{at}"))
            + &each(18..32, |n, at| format!("ld.a a{}, [a0]{at}", n - 16));
        let stores = each(0..16, |n, at| format!("st.w [a0]{at}, d{n}"))
            + &each(addresses(), |n, at| format!("st.a [a0]{at}, a{}", n - 16));
        let address = |to, of| format!("movh.a {to}, hi:{of}\nlea {to}, [{to}]lo:{of}\n");
        let (first, end) = (address("a0", "oracle_records"), address("a2", "oracle_end"));
        let (start, link) = (address("a3", "oracle_records"), REGISTERS + 8 * 27);
        // Bit 8 of PSW allows writing a0 and a1, and bits 6..0 keep the call depth uncounted.
        format!(
            "__ccgen_main: {first}next: ld.w d0, [a0]8\naddi d0, d0, 3071\nmtcr 0xfe04, d0\nisync\n\
             {loads}ld.a a1, [a0]0\nji a1\n\
             landed: st.a [a0]0, a11\nst.a [a0]{link}, a1\n{stores}\
             mfcr d0, 0xfe04\ninsert d0, d0, 0, 0, 31\nst.w [a0]8, d0\n\
             lea a0, [a0]{size}\n{end}jne.a a0, a2, next\n\
             {start}sub.a a2, a2, a3\nmov d4, 1\nmov.d d5, a3\nmov.d d6, a2\n\
             call __ccgen_write\nmov d4, 0\ncall __ccgen_exit\n"
        )
    }
    fn skips(name: &str) -> Option<&'static str> {
        match name {
            _ if name.starts_with("MFCR") || name.starts_with("MTCR") => {
                Some("it reaches a core register, as start-up code does under the emulator")
            }
            "RET" | "RET_S" => Some("it needs a saved context, as every compiled call has"),
            "LD_BU_PRE" => Some("QEMU 7.2 extends the sign"),
            "LD_H_S_15" => Some("QEMU 7.2 takes the wrong offset"),
            _ => None,
        }
    }
    fn avoids(text: &str, values: &[u64]) -> bool {
        // QEMU 7.2 is wrong for `dextr` by 0, and for calls through the link register.
        let by_zero = text.ends_with(", 0") || values.iter().any(|value| value % 32 == 0);
        let through_link = text == "jli a11" || text == "fcalli a11";
        // The unit flushes subnormals, and no result of these operands is one.
        let tiny = values
            .iter()
            .any(|value| value << 33 != 0 && !(90..165).contains(&(value >> 23 & 0xff)));
        let flushes = is_tricore_float(text) && text.contains(".f ") && !text.starts_with("cmp");
        text.starts_with("dextr") && by_zero || through_link || flushes && tiny
    }
    Harness {
        files: &["D", "A"],
        reserved: &["a0", "a1"],
        status_mask: 0x8000_0000,
        boxes_singles: false,
        landing: "mov.aa a1, a11\njl landed",
        program,
        skips,
        avoids,
    }
}
