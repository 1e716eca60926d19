//! The outside programs that run executables, and how start-up code talks through each.

/// A command that runs an executable.
#[derive(Clone, Copy, Debug)]
pub struct Emulator {
    /// The program to start.
    pub program: &'static str,
    /// The Debian package that has it.
    pub package: &'static str,
    /// Its arguments. The executable's path replaces `{}` in them, or else comes last.
    pub arguments: &'static [&'static str],
    /// Arguments to put first when the executable uses memory at address 0.
    pub address_zero: &'static [&'static str],
    /// How the program's output and status arrive.
    pub console: Console,
}

/// How start-up code gets a program's output and status out of an emulator.
#[derive(Clone, Copy, Debug)]
pub enum Console {
    /// They are the emulator's own.
    Direct,
    /// A board without a serial port writes by stores from this address on, which the emulator
    /// rejects and logs. Bits 23..0 of the offset hold up to three bytes, the first lowest; bits
    /// 25..24 their number, and bits 27..26 the descriptor.
    LoggedStores(u64),
    /// A chip has one stream of text, which the emulator mixes with its own. Each line that the
    /// program writes is a record such as `<1:6869>`: a descriptor, and bytes in hexadecimal. Those
    /// of descriptor 0 are the exit status.
    Records,
}

/// What a process or a program left behind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    /// Its standard output.
    pub stdout: Vec<u8>,
    /// Its standard error.
    pub stderr: Vec<u8>,
    /// Its exit status, if it exited.
    pub status: Option<i32>,
}

impl Console {
    /// What the program left behind, given what the emulator did.
    pub fn decode(self, emulator: Output) -> Output {
        match self {
            Self::Direct => emulator,
            Self::LoggedStores(console) => logged_stores(console, emulator),
            Self::Records => records(&emulator),
        }
    }
}

fn logged_stores(console: u64, Output { mut stdout, stderr, status }: Output) -> Output {
    let mut errors = Vec::new();
    for line in String::from_utf8_lossy(&stderr).split_inclusive('\n') {
        let address = line.strip_prefix("Invalid write at addr 0x").and_then(|rest| {
            u64::from_str_radix(rest.split_once(',')?.0, 16).ok()?.checked_sub(console)
        });
        let bytes = |offset: u64| offset.to_le_bytes().into_iter().take(offset as usize >> 24 & 3);
        match address.map(|offset| (offset >> 26, bytes(offset))) {
            Some((1, bytes)) => stdout.extend(bytes),
            Some((2, bytes)) => errors.extend(bytes),
            _ => errors.extend(line.bytes()),
        }
    }
    Output { stdout, stderr: errors, status }
}

fn record(line: &str) -> Option<(&str, Vec<u8>)> {
    let (descriptor, digits) = line.rsplit_once('<')?.1.split_once('>')?.0.split_once(':')?;
    let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
    Some((descriptor, (0..digits.len()).step_by(2).map(byte).collect::<Option<_>>()?))
}

fn records(emulator: &Output) -> Output {
    let mut program = Output::default();
    let [stdout, stderr] =
        [&emulator.stdout, &emulator.stderr].map(|it| String::from_utf8_lossy(it));
    for line in stdout.lines().chain(stderr.lines()) {
        match record(line) {
            Some(("0", bytes)) => program.status = bytes.first().map(|&it| it.into()),
            Some(("1", bytes)) => program.stdout.extend(bytes),
            Some(("2", bytes)) => program.stderr.extend(bytes),
            _ => {}
        }
    }
    // An emulator complains even of an orderly stop, so its words count only when they explain another.
    if program.status.is_none() {
        let complaints = stderr.lines().filter(|line| record(line).is_none());
        program.stderr.extend(complaints.flat_map(|line| [line, "\n"]).flat_map(str::bytes));
    }
    program
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_are_told_from_an_emulators_own_words() {
        let decode = |stderr: &str| {
            let stdout = b"Loaded 10 .text\n<1:68>\n".to_vec();
            Console::Records.decode(Output { stdout, stderr: stderr.into(), status: Some(255) })
        };
        let ended = decode("\x1b[32m<1:690a>.\n\x1b[0m<2:21>\n<1:6>\n<0:07>\ninvalid opcode\n");
        assert_eq!(ended, Output { stdout: b"hi\n".into(), stderr: b"!".into(), status: Some(7) });
        let crashed = Output { stdout: b"h".into(), stderr: b"crash\n".into(), status: None };
        assert_eq!(decode("crash\n"), crashed);
    }
}
