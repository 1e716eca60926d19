//! The functions and the data objects that an image has.

use super::Plan;
use crate::Entry;
use crate::module::Code;
use crate::runtime::host::Host;
use cranelift_codegen::ir::types::{I32, I64};
use std::collections::BTreeSet;

/// A function of the image. Where C names clash, the earlier one keeps its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Routine {
    Main,
    TrapHandler,
    LibraryInit,
    LibraryMemory,
    /// An export as C calls it.
    Export(u32),
    /// An export as a script calls it.
    Step(u32),
    Instantiate,
    /// One of the module's functions. For an import, this has the internal convention.
    Function(u32),
    Copy,
    Fill,
    FillReferences,
    FillExceptions,
    Grow(u32),
    /// The firmware's function for an import.
    Foreign(u32),
    Host(Host),
    Control(Control),
}

/// A function by which the firmware governs a library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Control {
    /// Like [`Routine::LibraryMemory`], for a memory other than the main one.
    Memory(u32),
    Trap,
    ExitStatus,
    SetFuel,
    Fuel,
}

/// A data object of the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Datum {
    Memory(u32),
    State,
    /// The payloads of exceptions that do not fit in their references.
    Boxes,
    /// The instance that is running, on a machine with no register to keep it in.
    Current,
    Data(u32),
    /// The references of an element segment.
    Elements(u32),
    /// The references of a table.
    Table(u32),
    /// The addresses of a constant table's functions.
    TableCode(u32),
    /// The address of each reference's function.
    ReferenceCode,
    ForeignGlobal(u32),
    StackBottom,
    Results,
    Script,
    TrapMessages,
    ErrorNumbers,
}

impl Plan<'_> {
    /// The functions that the image defines or refers to.
    pub fn routines(&self) -> BTreeSet<Routine> {
        let mut routines =
            BTreeSet::from_iter(self.returns_traps().then_some(Routine::Instantiate));
        let exports = self.used_exports.iter().copied();
        let memories = 0..self.wasm.memories.len() as u32;
        if self.is_library() {
            routines.insert(Routine::LibraryInit);
            routines.extend(self.wasm.main_memory().map(|_| Routine::LibraryMemory));
            routines.extend(exports.map(Routine::Export));
            let others = memories.clone().filter(|&index| Some(index) != self.wasm.main_memory());
            routines.extend(others.map(|index| Routine::Control(Control::Memory(index))));
            let is_metered = self.embedding.fuel.is_some();
            let controls = [
                (Control::Trap, self.calls_out),
                (Control::ExitStatus, self.wasi.returns_on_exit),
                (Control::SetFuel, is_metered),
                (Control::Fuel, is_metered),
            ];
            routines.extend(controls.iter().filter(|it| it.1).map(|it| Routine::Control(it.0)));
        } else {
            routines.extend([Routine::Main, Routine::TrapHandler]);
            routines.extend([Host::Write, Host::Exit].map(Routine::Host));
            routines.extend(exports.filter(|_| self.returns_traps()).map(Routine::Step));
        }
        for &function in &self.survey.compiled {
            routines.insert(Routine::Function(function));
            if let Code::Foreign(_) = self.wasm.functions[function as usize].code {
                routines.insert(Routine::Foreign(function));
            }
        }
        routines.extend(self.wasi.hosts.iter().copied().map(Routine::Host));
        routines.extend(self.survey.grown_memories.iter().copied().map(Routine::Grow));
        let tables = || self.wasm.tables.iter().zip(&self.layout.tables);
        let varies = |ty| tables().any(|(it, table)| it.element == ty && table.constant.is_none());
        let copies_segments = !self.wasm.data.is_empty() || varies(I32) || varies(I64);
        let clears = memories.clone().any(|memory| self.clears_memory(memory));
        let helpers = [
            (Routine::Copy, self.survey.copies || copies_segments),
            (Routine::Fill, self.survey.fills_memory || clears),
            (Routine::FillReferences, varies(I32)),
            (Routine::FillExceptions, varies(I64)),
        ];
        routines.extend(helpers.into_iter().filter_map(|(helper, used)| used.then_some(helper)));
        routines
    }

    /// The data that the image defines or refers to.
    pub fn data(&self) -> BTreeSet<Datum> {
        let count = |length: usize| 0..length as u32;
        let mut data = BTreeSet::new();
        data.extend(count(self.wasm.memories.len()).map(Datum::Memory));
        data.extend(self.layout.boxes.map(|_| Datum::Boxes));
        data.extend(self.survey.calls_references.then_some(Datum::ReferenceCode));
        data.extend((!self.layout.state_before_memory).then_some(Datum::State));
        data.extend(count(self.wasm.data.len()).map(Datum::Data));
        let elements = count(self.wasm.elements.len());
        data.extend(elements.filter(|&index| self.has_elements(index)).map(Datum::Elements));
        for table in count(self.wasm.tables.len()) {
            let is_called = self.survey.called_tables.contains(&table);
            let is_constant = self.has_table_code(table);
            let is_read = self.survey.read_tables.contains(&table);
            if !is_constant || is_read || is_called && self.is_checked() {
                data.insert(Datum::Table(table));
            }
            if is_called {
                data.insert(if is_constant {
                    Datum::TableCode(table)
                } else {
                    Datum::ReferenceCode
                });
            }
        }
        let foreign = (0..).zip(&self.wasm.globals).filter(|(_, global)| global.foreign.is_some());
        data.extend(foreign.map(|(index, _)| Datum::ForeignGlobal(index)));
        let transfers = [Host::Write, Host::Read].iter().any(|it| self.wasi.hosts.contains(it));
        data.extend(transfers.then_some(Datum::ErrorNumbers));
        if !self.is_library() {
            data.insert(Datum::TrapMessages);
            data.extend(self.is_checked().then_some(Datum::StackBottom));
        }
        match self.options.entry {
            Entry::Invoke(_) => data.extend([Datum::Results]),
            Entry::Script(_) => data.extend([Datum::Script]),
            _ => {}
        }
        if self.embedding.instances {
            let is_supplied = |datum: &Datum| match datum {
                Datum::State => true,
                Datum::Memory(0) => self.layout.state_before_memory,
                _ => self.layout.in_instance.contains_key(datum),
            };
            data.retain(|datum| !is_supplied(datum));
            data.extend(self.layout.pinned.is_none().then_some(Datum::Current));
        }
        data
    }
}
