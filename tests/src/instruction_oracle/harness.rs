//! The assembly that runs one instruction after another on prepared registers.

/// A program that runs cases, and how it lays out their records.
///
/// A record is a list of 8-byte slots: the instruction's address, a status word, each register of
/// [`Harness::files`], and then some memory. For each record from `oracle_records` to `oracle_end`,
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
    /// The assembly of a landing.
    pub landing: &'static str,
    /// The assembly that defines `__ccgen_main`, for records of the given size.
    pub program: fn(usize) -> String,
}

/// The offset of the first register in a record.
pub const REGISTERS: usize = 16;

fn each(indices: impl Iterator<Item = usize>, line: impl Fn(usize, usize) -> String) -> String {
    indices.map(|index| line(index, REGISTERS + 8 * index) + "\n").collect()
}

/// The harness for RISC-V with registers of `bits` bits.
pub fn riscv(bits: u8) -> Harness {
    fn program(width: char, size: usize) -> String {
        let all = |op| {
            each((1..32).filter(|n| !(3..5).contains(n)), |n, at| {
                format!("{op}{width} x{n}, {at}(gp)")
            })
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
        files: &["X"],
        reserved: &["gp", "tp"],
        status_mask: 0,
        landing: "jal tp, landed",
        program: if bits == 32 { |size| program('w', size) } else { |size| program('d', size) },
    }
}

/// The harness for AArch64.
pub fn aarch64() -> Harness {
    fn program(size: usize) -> String {
        let all = |op| {
            each((0..31).filter(|n| !(17..19).contains(n)), |n, at| {
                format!("{op} x{n}, [x18, #{at}]")
            }) + &each(32..64, |n, at| format!("{op} d{}, [x18, #{at}]", n - 32))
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
        files: &["Gpr", "Fpr"],
        reserved: &["x17", "x18"],
        status_mask: 0xf000_0000,
        landing: "adr x17, 0\nb landed",
        program,
    }
}
