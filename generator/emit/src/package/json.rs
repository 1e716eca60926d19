//! A machine's tables as JSON with one instruction, form or class a line, so that diffs are small.

use ccgen_tables::{Machine, Stored};
use serde::Serialize;
use serde_json::ser::Formatter;
use std::io::{Result, Write};

/// Breaks lines between members, down to the elements of the outermost arrays.
#[derive(Default)]
struct Rows {
    depth: usize,
    arrays: usize,
}

impl Rows {
    fn separate<W: Write + ?Sized>(&self, out: &mut W, first: bool, breaks: bool) -> Result<()> {
        out.write_all(if first { b"" } else { b"," })?;
        if breaks { write!(out, "\n{:1$}", "", 2 * self.depth) } else { Ok(()) }
    }
}

impl Formatter for Rows {
    /// JSON's readers would take a number of over 64 bits for a float, and round it.
    fn write_u128<W: Write + ?Sized>(&mut self, out: &mut W, value: u128) -> Result<()> {
        if value > u64::MAX.into() { write!(out, "\"{value}\"") } else { write!(out, "{value}") }
    }

    fn begin_array<W: Write + ?Sized>(&mut self, out: &mut W) -> Result<()> {
        (self.depth, self.arrays) = (self.depth + 1, self.arrays + 1);
        out.write_all(b"[")
    }

    fn begin_array_value<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> Result<()> {
        self.separate(out, first, self.arrays == 1)
    }

    fn end_array<W: Write + ?Sized>(&mut self, out: &mut W) -> Result<()> {
        (self.depth, self.arrays) = (self.depth - 1, self.arrays - 1);
        out.write_all(b"]")
    }

    fn begin_object<W: Write + ?Sized>(&mut self, out: &mut W) -> Result<()> {
        self.depth += 1;
        out.write_all(b"{")
    }

    fn begin_object_key<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> Result<()> {
        self.separate(out, first, self.arrays == 0)
    }

    fn end_object<W: Write + ?Sized>(&mut self, out: &mut W) -> Result<()> {
        self.depth -= 1;
        out.write_all(b"}")
    }
}

pub(super) fn tables(machine: &Machine) -> String {
    let mut writer = serde_json::Serializer::with_formatter(Vec::new(), Rows::default());
    let stored = Stored::new(machine.clone());
    stored.serialize(&mut writer).expect("the tables are plain data");
    String::from_utf8_lossy(&writer.into_inner()).into_owned() + "\n"
}
