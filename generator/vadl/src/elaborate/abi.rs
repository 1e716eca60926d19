//! The ABI section.

use super::Elaborator;
use super::names::contents;
use super::places::Place;
use super::pseudos::Callables;
use crate::diagnostics::{Checked, Problem};
use crate::source::Span;
use crate::syntax::{Body, Definition, PseudoRole, Tree};
use ccgen_model::{Abi, Callable, PassingRules, Register, WideArguments};
use rustc_hash::{FxHashMap, FxHashSet};

const LINES: &[&str] = &[
    "stack pointer",
    "frame pointer",
    "return address",
    "global pointer",
    "thread pointer",
    "function argument",
    "return value",
    "callee saved",
    "caller saved",
    "special call instruction",
    "special return instruction",
    "special absolute address load instruction",
    "special local address load instruction",
    "special global address load instruction",
    "pointer width",
    "pointer align",
    "long width",
    "long align",
];

impl Elaborator<'_> {
    pub(super) fn abi(&mut self, callables: &Callables) {
        let Some(section) = self.names.abi else { return };
        let (heading, scope) = (self.definition(section), contents(self.syntax, section));
        let mut abi = Abi {
            name: self.spelling(heading.name.symbol).to_owned(),
            origin: self.sources.origin(heading.name.span),
            ..Abi::default()
        };
        self.attempt(section, |this| {
            this.env.scope = scope;
            this.abi_annotations(heading, &mut abi)
        });
        let mut lines = FxHashMap::default();
        for &id in &self.syntax.scopes[scope].definitions {
            let definition = self.definition(id);
            match (&definition.body, callables.get(&id)) {
                (
                    Body::Pseudo { role: PseudoRole::Constant, .. },
                    Some(&Callable::Pseudo(sequence)),
                ) => {
                    abi.constant_sequences.push(sequence);
                }
                (
                    Body::Pseudo { role: PseudoRole::Adjustment, .. },
                    Some(&Callable::Pseudo(sequence)),
                ) => {
                    abi.adjustment_sequences.push(sequence);
                }
                (Body::Convention(values), _) => {
                    let (name, words) = (definition.name, self.spelling(definition.name.symbol));
                    if let Some(first) = lines.insert(words, name.span) {
                        self.problems.error(
                            Problem::new(name.span, format!("`{words}` is given twice"))
                                .related(first, "first here"),
                        );
                    }
                    self.attempt(id, |this| {
                        this.convention(definition, values, callables, &mut abi)
                    });
                }
                _ => drop(self.attempt(id, |this| this.meaning(id))),
            }
        }
        self.isa.abi = Some(abi);
        self.check_roles(&lines);
    }

    /// Reads what VADL's own lines cannot say of a convention.
    fn abi_annotations(&mut self, heading: &Definition, abi: &mut Abi) -> Checked<()> {
        abi.wide = WideArguments {
            even: self.is_annotated(heading, "even pairs"),
            backfill: self.is_annotated(heading, "backfill"),
            packed: self.is_annotated(heading, "packed stack"),
        };
        let compatible = self.annotations(heading, "register compatible").flatten();
        // An instruction set may state this for the conventions of all its extensions.
        let falls_back = |definition| self.is_annotated(definition, "float fallback");
        let float_fallback = falls_back(heading)
            || self.names.lineage.iter().any(|&id| falls_back(self.definition(id)));
        abi.passing = PassingRules {
            wide_by_reference: self.is_annotated(heading, "wide by reference"),
            float_fallback,
            float_width: self.annotated_number(heading, "float width")?,
            returns_struct_address: self.is_annotated(heading, "returns struct address"),
            no_stack_structures: self.is_annotated(heading, "no stack structures"),
            unspecified_upper_bits: self.is_annotated(heading, "unspecified upper bits"),
            high_part_first: self.is_annotated(heading, "high part first"),
            unsplit: self.is_annotated(heading, "unsplit"),
            split_pairs: self.is_annotated(heading, "split pairs"),
            byte_stack: self.is_annotated(heading, "byte stack"),
            register_compatible: compatible.map(|&it| self.string(it)).collect::<Checked<_>>()?,
        };
        for registers in self.annotations(heading, "reserved") {
            abi.reserved.extend(self.fixed_registers(registers)?);
        }
        for register in self.annotations(heading, "zero register") {
            abi.zero = self.fixed_registers(register)?.first().copied();
        }
        for registers in self.annotations(heading, "spare") {
            abi.spare.get_or_insert_default().extend(self.fixed_registers(registers)?);
        }
        for values in self.annotations(heading, "saved width") {
            let &[width, ref registers @ ..] = values else { continue };
            let bits: u16 = self.bounded(width)?;
            for register in self.fixed_registers(registers)? {
                let whole = self.isa.register_bits(register.file);
                if !bits.is_power_of_two() || !(8..=whole).contains(&bits.into()) {
                    return Err(self.fault(
                        width,
                        format!(
                            "a saved width is a power of two from 8 to the register's {whole} bits"
                        ),
                    ));
                }
                abi.saved_widths.extend((u32::from(bits) < whole).then_some((register, bits)));
            }
        }
        let struct_return = self.annotation_value(heading, "struct return");
        abi.struct_return = struct_return.map(|tree| self.fixed_register(tree)).transpose()?;
        if let Some(tree) = self.annotation_value(heading, "linkage area") {
            abi.linkage_bytes = self.bounded::<u16>(tree)?.into();
            let word = u32::from(self.isa.address_width.div_ceil(8));
            if !abi.linkage_bytes.is_multiple_of(word) {
                let text = format!("a linkage area is a whole number of words of {word} bytes");
                return Err(self.fault(tree, text));
            }
        }
        Ok(())
    }

    fn convention(
        &mut self,
        line: &Definition,
        values: &[Tree],
        callables: &Callables,
        abi: &mut Abi,
    ) -> Checked<()> {
        let words = self.spelling(line.name.symbol);
        let only = || match *values {
            [only] => Ok(only),
            _ => Err(Problem::new(line.name.span, format!("`{words}` takes one value"))),
        };
        // Older descriptions write `pseudo` for `special`.
        let special = words.strip_prefix("special ").or(words.strip_prefix("pseudo "));
        match special.and_then(|rest| rest.strip_suffix(" instruction")).unwrap_or(words) {
            "stack pointer" => {
                abi.stack_pointer = Some(self.writable_register(only()?)?);
                abi.stack_alignment = self.annotated_alignment(line)?;
            }
            "frame pointer" => abi.frame_pointer = Some(self.fixed_register(only()?)?),
            "return address" => abi.return_address = Some(self.fixed_register(only()?)?),
            "global pointer" | "thread pointer" => abi.reserved.push(self.fixed_register(only()?)?),
            "function argument" => abi.arguments = self.passing_registers(values)?,
            "return value" => abi.results = self.passing_registers(values)?,
            "callee saved" => abi.callee_saved = self.fixed_registers(values)?,
            "caller saved" => abi.caller_saved = self.fixed_registers(values)?,
            "call" => abi.call = Some(self.callable(only()?, callables)?),
            "return" => abi.ret = Some(self.callable(only()?, callables)?),
            "absolute address load" | "non pic address load" => {
                abi.absolute_address = Some(self.callable(only()?, callables)?)
            }
            "local address load" => abi.local_address = Some(self.callable(only()?, callables)?),
            "global address load" | "pic address load" => {
                abi.global_address = Some(self.callable(only()?, callables)?)
            }
            "pointer width" => {
                let (stated, actual) = (self.number(only()?)?, self.isa.address_width);
                if stated != actual.into() {
                    let problem = self.fault(
                        only()?,
                        format!("pointers have {actual} bits, as addresses do, and not {stated}"),
                    );
                    self.problems.warn(problem);
                }
            }
            "pointer align" | "long width" | "long align" => drop(self.number(only()?)?),
            _ => {
                let problem = Problem::new(
                    line.name.span,
                    format!("`{words}` is unknown in an ABI, and is ignored"),
                );
                self.problems.warn(problem.suggest(words, LINES));
            }
        }
        Ok(())
    }

    fn callable(&mut self, tree: Tree, callables: &Callables) -> Checked<Callable> {
        let name = self
            .syntax
            .name(tree)
            .ok_or_else(|| self.fault(tree, "expected an instruction's name"))?;
        let id = self.find(name, "instruction")?;
        callables.get(&id).copied().ok_or_else(|| self.not_an_instruction(id, tree))
    }

    pub(super) fn fixed_register(&mut self, tree: Tree) -> Checked<Register> {
        let place = self.place(tree)?.place;
        self.register_at(&place).ok_or_else(|| self.fault(tree, "this is not one fixed register"))
    }

    pub(super) fn register_at(&self, place: &Place) -> Option<Register> {
        let (file, index) = place.register()?;
        Some(Register {
            file,
            index: (self.build.value(index)? % self.isa[file].names.len() as u128) as u16,
        })
    }

    fn writable_register(&mut self, tree: Tree) -> Checked<Register> {
        let location = self.place(tree)?;
        let value = self.read(location, tree)?;
        if let Some(constant) = self.number_of(&value) {
            return Err(self.fault(
                tree,
                format!("this register always reads as {constant}, so it cannot have this role"),
            ));
        }
        self.fixed_register(tree)
    }

    /// Each register once, however many names it is listed under.
    pub(super) fn fixed_registers(&mut self, trees: &[Tree]) -> Checked<Vec<Register>> {
        let mut registers: Vec<_> =
            trees.iter().map(|&tree| self.fixed_register(tree)).collect::<Checked<_>>()?;
        let mut seen = FxHashSet::default();
        registers.retain(|&register| seen.insert(register));
        Ok(registers)
    }

    fn passing_registers(&mut self, trees: &[Tree]) -> Checked<Vec<Register>> {
        trees.iter().try_for_each(|&tree| self.writable_register(tree).map(drop))?;
        self.fixed_registers(trees)
    }

    /// Reports registers with two roles that exclude each other.
    fn check_roles(&mut self, lines: &FxHashMap<&str, Span>) {
        let Some(abi) = &self.isa.abi else { return };
        let stack_pointer = abi.stack_pointer.as_slice();
        let conflicts = [
            (("stack pointer", stack_pointer), ("function argument", &abi.arguments[..]), None),
            (("stack pointer", stack_pointer), ("return value", &abi.results), None),
            (
                ("stack pointer", stack_pointer),
                ("return address", abi.return_address.as_slice()),
                None,
            ),
            (
                ("return value", &abi.results),
                ("callee saved", &abi.callee_saved),
                Some("a result overwrites it"),
            ),
            (
                ("caller saved", &abi.caller_saved),
                ("callee saved", &abi.callee_saved),
                Some("the caller saves it"),
            ),
        ];
        let mut not_saved = FxHashSet::default();
        for ((role, these), (other, those), settled) in conflicts {
            let these: FxHashSet<&Register> = these.iter().collect();
            for &register in those.iter().filter(|register| these.contains(register)) {
                let text = format!(
                    "`{}` is listed as both {role} and {other}",
                    self.isa.register_name(register)
                );
                let problem = Problem::new(lines[other], text).related(lines[role], "and here");
                match settled {
                    Some(reason) => {
                        self.problems.warn(
                            problem.help(format!("it is not taken as callee saved: {reason}")),
                        );
                        not_saved.insert(register);
                    }
                    None => self.problems.error(problem),
                }
            }
        }
        if let Some(abi) = &mut self.isa.abi {
            abi.callee_saved.retain(|register| !not_saved.contains(register));
        }
    }
}
