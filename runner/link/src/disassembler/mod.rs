//! From an object to assembly text that gives the same code and data back.

mod data;
mod instruction;
mod names;
mod survey;

use crate::syntax::{Syntax, dialect};
use ccgen_object::{
    Binding, Executable, Format, Object, Patch, Place, Reference, SectionKind, SymbolKind,
};
use instruction::{PLACEHOLDER, Speller, Spelling, Use};
use names::Names;
use std::collections::{BTreeMap, BTreeSet};
use survey::{Unit, What, references_in};

/// The column at which comments start.
const COMMENT_COLUMN: usize = 36;

/// The assembly text of an object. Debugging information is left out.
pub fn disassemble(format: &Format, object: &Object) -> String {
    print(format, &survey::with_operands(format, object), false)
}

/// The assembly text of a program, with the address and bytes of each instruction in a comment.
pub fn disassemble_executable(format: &Format, executable: &Executable) -> String {
    print(format, &executable.object, true)
}

/// The symbols that start and end at each offset of a section.
#[derive(Default)]
struct Marks {
    starting: Vec<usize>,
    ending: Vec<usize>,
    needs_label: bool,
}

struct Printer<'a> {
    syntax: &'a Syntax<'a>,
    object: &'a Object,
    is_linked: bool,
    speller: Speller<'a>,
    names: Names,
    out: String,
}

fn print(format: &Format, object: &Object, is_linked: bool) -> String {
    let syntax = Syntax::new(format);
    let (speller, names) = (Speller::new(&syntax), Names::new(&syntax, object));
    let mut printer =
        Printer { syntax: &syntax, object, is_linked, speller, names, out: String::new() };
    let mut marks: Vec<BTreeMap<u64, Marks>> =
        object.sections.iter().map(|_| BTreeMap::new()).collect();
    let mut labels = vec![BTreeSet::new(); object.sections.len()];
    for (index, symbol) in object.symbols.iter().enumerate() {
        if let Some((section, offset)) = printer.place(index).filter(|_| !symbol.is_temporary()) {
            marks[section].entry(offset).or_default().starting.push(index);
            let end = offset.saturating_add(symbol.size).min(object.sections[section].size());
            marks[section]
                .entry(end)
                .or_default()
                .ending
                .extend((symbol.size > 0).then_some(index));
        }
    }
    let is_shown = |index: &usize| object.sections[*index].kind != SectionKind::Unloaded;
    let shown: Vec<usize> = (0..object.sections.len()).filter(is_shown).collect();
    for &index in &shown {
        for reference in &object.sections[index].references {
            labels[index].extend(reference.partner);
            if let Some((section, offset)) = printer
                .place(reference.symbol)
                .filter(|_| object.symbols[reference.symbol].is_temporary())
            {
                labels[section].insert(offset);
            }
        }
    }
    let mut units = Vec::new();
    for &index in &shown {
        let (section, marks) = (&object.sections[index], &mut marks[index]);
        let boundaries = marks.keys().chain(&labels[index]).copied().collect();
        units.push(survey::survey(
            format,
            &mut printer.speller,
            section,
            &boundaries,
            &mut labels[index],
        ));
        for &offset in &labels[index] {
            let here = marks.entry(offset).or_default();
            // A branch to a symbol that others can see would be left to the linker.
            let is_final =
                |&&symbol: &&usize| is_linked || object.symbols[symbol].binding == Binding::Local;
            let symbol = here.starting.iter().find(is_final).copied();
            here.needs_label = symbol.is_none();
            printer.names.add_label(index, offset, symbol);
        }
    }
    format.description().platform.outside.assembly_header.iter().for_each(|it| printer.line(it));
    printer.outside_symbols();
    for (&index, units) in shown.iter().zip(units) {
        printer.section(index, &units, &marks[index]);
    }
    printer.out
}

impl Printer<'_> {
    /// Where a symbol is, if that is somewhere which the text shows.
    fn place(&self, symbol: usize) -> Option<(usize, u64)> {
        let Place::Section(index, offset) = self.object.symbols[symbol].place else { return None };
        let section = &self.object.sections[index];
        (section.kind != SectionKind::Unloaded && offset <= section.size())
            .then_some((index, offset))
    }

    fn line(&mut self, text: &str) {
        self.out.extend(["    ", text, "\n"]);
    }

    fn commented(&mut self, text: &str, comment: &str) {
        if comment.is_empty() {
            return self.line(text);
        }
        let mark = &self.syntax.dialect.comments[0];
        let comment = comment.replace(char::is_control, " ");
        self.line(&format!("{text:COMMENT_COLUMN$} {mark} {comment}"));
    }

    fn declare(&mut self, index: usize) -> String {
        let (symbol, name) =
            (&self.object.symbols[index], self.names.symbol(index).unwrap_or_default().to_owned());
        match symbol.binding {
            Binding::Weak | Binding::WeakHidden => self.line(&format!(".weak {name}")),
            Binding::Global | Binding::Hidden
                if symbol.place != Place::Undefined || name.starts_with(".L") =>
            {
                self.line(&format!(".globl {name}"));
            }
            _ => {}
        }
        if symbol.binding.is_hidden() {
            self.line(&format!(".hidden {name}"));
        }
        match symbol.kind {
            SymbolKind::Function => self.line(&format!(".type {name}, %function")),
            SymbolKind::Data => self.line(&format!(".type {name}, %object")),
            SymbolKind::Label => {}
        }
        name
    }

    fn outside_symbols(&mut self) {
        for (index, symbol) in self.object.symbols.iter().enumerate() {
            match symbol.place {
                Place::Undefined => drop(self.declare(index)),
                Place::Absolute(value) if !symbol.is_temporary() => {
                    let name = self.declare(index);
                    self.line(&format!(".set {name}, {value:#x}"));
                }
                _ => {}
            }
        }
    }

    /// The text of a reference's symbol and addend.
    fn target(&self, section: usize, reference: &Reference) -> String {
        if let Some(label) = reference.partner.and_then(|at| self.names.label(section, at)) {
            return match self.object.sections[section].addend_past_partner(reference) {
                0 => label.to_owned(),
                addend => format!("{label}{addend:+}"),
            };
        }
        let symbol = &self.object.symbols[reference.symbol];
        let label = || self.place(reference.symbol).and_then(|at| self.names.label(at.0, at.1));
        match (symbol.place, self.names.symbol(reference.symbol).or_else(label)) {
            (Place::Absolute(value), _) if symbol.is_temporary() => {
                format!("{:#x}", value.wrapping_add_signed(reference.addend))
            }
            (_, Some(name)) if reference.addend == 0 => name.to_owned(),
            (_, name) => format!("{}{:+}", name.unwrap_or(".Lunknown"), reference.addend),
        }
    }

    fn section(&mut self, index: usize, units: &[Unit], marks: &BTreeMap<u64, Marks>) {
        let section = &self.object.sections[index];
        if section.size() == 0 && marks.is_empty() {
            return;
        }
        let flags = match section.kind {
            SectionKind::Code => "\"ax\", %progbits",
            SectionKind::ReadOnly | SectionKind::Unloaded => "\"a\", %progbits",
            SectionKind::Data => "\"aw\", %progbits",
            SectionKind::Zeros => "\"aw\", %nobits",
        };
        let heading = match section.kind {
            SectionKind::Code | SectionKind::Data
                if section.name == section.kind.default_name() =>
            {
                section.name.clone()
            }
            _ => format!(".section {}, {flags}", names::spelt(self.syntax, &section.name)),
        };
        self.out.extend((!self.out.is_empty()).then_some('\n'));
        self.commented(
            &heading,
            &if self.is_linked { format!("{:#x}", section.address) } else { String::new() },
        );
        if section.alignment > 1 {
            self.line(&format!(".balign {}", section.alignment));
        }
        let mut units = units.iter().peekable();
        let mut offset = 0;
        loop {
            if let Some(here) = marks.get(&offset) {
                self.marks(index, offset, here);
            }
            let next_mark = marks.range(offset + 1..).next().map_or(section.size(), |mark| *mark.0);
            while units
                .next_if(|unit| {
                    unit.offset < offset || unit.offset == offset && offset + unit.size > next_mark
                })
                .is_some()
            {}
            offset += match units.next_if(|unit| unit.offset == offset) {
                _ if offset >= section.size() => return,
                Some(unit) => self.unit(index, unit),
                None => self.data(
                    index,
                    offset,
                    units.peek().map_or(next_mark, |unit| unit.offset.min(next_mark)),
                ),
            };
        }
    }

    fn marks(&mut self, section: usize, offset: u64, here: &Marks) {
        for &symbol in here.ending.iter().filter(|symbol| !here.starting.contains(symbol)) {
            let name = self.names.symbol(symbol).unwrap_or_default();
            self.line(&format!(".size {name}, .-{name}"));
        }
        for &symbol in &here.starting {
            self.out
                .extend((self.object.symbols[symbol].kind != SymbolKind::Label).then_some('\n'));
            let name = self.declare(symbol);
            self.out.extend([&name, ":\n"]);
        }
        if let Some(label) = self.names.label(section, offset).filter(|_| here.needs_label) {
            self.out.extend([label, ":\n"]);
        }
    }

    fn unit(&mut self, section: usize, unit: &Unit) -> u64 {
        match &unit.what {
            What::Instruction(used) => self.instruction(section, unit, used),
            What::Entry { target, base } => {
                let [target, base] =
                    [target, base].map(|&at| self.names.label(section, at).unwrap_or_default());
                self.line(&format!(".4byte {target}-{base}"));
            }
        }
        unit.size
    }

    fn instruction(&mut self, index: usize, unit: &Unit, used: &Use) {
        let section = &self.object.sections[index];
        let bytes = &section.bytes[unit.offset as usize..][..unit.size as usize];
        let references = references_in(section, unit.offset, unit.size);
        let label = used
            .distance
            .and_then(|it| self.names.label(index, unit.offset.wrapping_add_signed(it)));
        let symbol =
            label.map(String::from).or_else(|| Some(self.target(index, references.first()?)));
        let with_symbol =
            |text: String| symbol.as_ref().map(|it| text.replace(PLACEHOLDER, it)).unwrap_or(text);
        let has_hidden_references =
            references.len() != usize::from(used.fixup.is_some() && used.distance.is_none());
        let (text, note) = match self.speller.spell(used) {
            Spelling::Plain(text) if !has_hidden_references => (with_symbol(text), String::new()),
            Spelling::Hinted(text) if !has_hidden_references => (
                with_symbol(text),
                dialect::hint(&self.syntax.format.description()[used.decoded.instruction].name),
            ),
            // Operands that are relocated as data are written as data, which any assembler takes.
            Spelling::Plain(text) | Spelling::Hinted(text) | Spelling::Raw(text)
                if has_hidden_references
                    && references.iter().all(|it| it.patch.datum_bytes().is_some()) =>
            {
                self.commented("", &text);
                let (mut at, end) = (unit.offset, unit.offset + unit.size);
                while at < end {
                    at += self.data(index, at, end);
                }
                return;
            }
            Spelling::Plain(text) | Spelling::Hinted(text) | Spelling::Raw(text) => {
                self.relocations(index, unit.offset, references);
                (data::byte_row(bytes), with_symbol(text))
            }
        };
        if !self.is_linked {
            return self.commented(&text, &note);
        }
        let bytes: String = bytes.iter().map(|byte| format!(" {byte:02x}")).collect();
        self.commented(
            &text,
            format!("{:x}:{bytes} {note}", section.address + unit.offset).trim_end(),
        );
    }

    fn relocations(&mut self, section: usize, here: u64, references: &[Reference]) {
        for reference in references {
            let number = self.syntax.format.number(reference.patch).unwrap_or(0);
            self.line(&format!(
                ".reloc .+{}, {number}, {}",
                reference.offset - here,
                self.target(section, reference)
            ));
        }
    }

    /// Prints one directive for the bytes from `offset`, and returns how many it covers.
    fn data(&mut self, index: usize, offset: u64, end: u64) -> u64 {
        let section = &self.object.sections[index];
        if section.kind == SectionKind::Zeros {
            self.line(&format!(".zero {}", end - offset));
            return end - offset;
        }
        let here = references_in(section, offset, 1);
        if let [reference] = here
            && let Some(size) = reference.patch.datum_bytes()
            && offset + u64::from(size) <= end
            && references_in(section, offset, size.into()).len() == 1
        {
            let directive = if size == 1 { ".byte".to_owned() } else { format!(".{size}byte") };
            let target = self.target(index, reference);
            self.line(&match (reference.patch, self.syntax.code_address_names().next()) {
                (Patch::CODE_ADDRESS, Some(function)) => format!(".short {function}({target})"),
                (Patch::Distance(_), _) => format!("{directive} {target}-."),
                _ => format!("{directive} {target}"),
            });
            return size.into();
        }
        self.relocations(index, offset, here);
        let end = references_in(section, offset + 1, end - offset - 1)
            .first()
            .map_or(end, |next| next.offset);
        let (text, size) = data::row(&section.bytes[offset as usize..end as usize]);
        self.line(&text);
        size as u64
    }
}
