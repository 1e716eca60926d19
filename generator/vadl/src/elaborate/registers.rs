//! The declarations of registers, aliases, the program counter and memory.

use super::Elaborator;
use super::dialect::Construct;
use super::meanings::Meaning;
use super::parts::spans;
use super::tensors::Tensor;
use super::values::{Declared, Type, Value};
use crate::diagnostics::{Checked, Problem};
use crate::limits;
use crate::syntax::{Body, Definition, DefinitionId, Kind, Operator, RegisterType, Tree};
use ccgen_model::{ExprId, FileId, RegisterFile};
use std::rc::Rc;

/// How a name for storage is indexed, and where its bits are.
pub struct Shape {
    /// The number of elements, unless it takes no index.
    pub count: Option<u32>,
    pub element: Tensor,
    pub source: Source,
    /// The index and the value of each element that is a constant.
    pub constants: Vec<(u128, Vec<u128>)>,
}

pub enum Source {
    File(FileId),
    /// A place, in which `*` is the index. With a flag, writes extend: by their sign if it is set.
    Alias(Tree, Option<bool>),
    /// The bits of another, cut differently; element 0 is lowest.
    Recut(DefinitionId, Option<bool>),
    /// With the number of instructions that a plain read is ahead.
    Counter(u8),
    /// With the type of an address.
    Memory(Type),
}

/// The bits of an index among `count` elements.
pub fn index_width(count: u32) -> u8 {
    (count.max(2) - 1).ilog2() as u8 + 1
}

impl Elaborator<'_> {
    /// Declares the register files in order, and finds the memory and the program counter.
    pub(super) fn declare_state(&mut self) -> Checked<()> {
        let mut counter_width = None;
        for (id, definition) in self.members() {
            match definition.body {
                Body::Register(_) => drop(self.attempt(id, |this| this.shape_of(id))),
                Body::Memory { .. } if self.is_annotated(definition, "holds code") => {
                    self.code_memory = self.code_memory.or(Some(id))
                }
                Body::Memory { .. } => self.memory = self.memory.or(Some(id)),
                Body::Counter { .. } => self.counter = self.counter.or(Some(id)),
                _ => {}
            }
        }
        let lacks = |what: &str, example: &str| {
            Problem::new(
                self.definition(self.names.isa).name.span,
                format!("`{}` has no {what}", self.isa.name),
            )
            .help(format!("declare one, as in `{example}`"))
        };
        let no_counter = lacks("program counter", "program counter PC : Bits<32>");
        if let Some(id) = self.counter {
            counter_width = Some(self.shape_of(id)?.element.width() as u8);
            if let Body::Counter { target: Some(target), .. } = self.definition(id).body {
                let register = self.inside(id, |this| this.fixed_register(target))?;
                self.counter_register = Some((register, id));
            }
        }
        self.isa.address_width =
            match self.memory.map(|id| self.shape_of(id)).transpose()?.as_deref() {
                Some(Shape { source: Source::Memory(address), .. }) => address.width,
                _ => counter_width.ok_or(no_counter)?,
            };
        self.code_memory.map_or(Ok(()), |id| self.set_code_apart(id))
    }

    /// Checks the memory that holds only code, and puts data after it in ELF.
    fn set_code_apart(&mut self, id: DefinitionId) -> Checked<()> {
        let (span, width) = (self.definition(id).name.span, self.isa.address_width);
        if self.memory.is_none() {
            let problem = Problem::new(span, "this memory holds only code, and none holds data");
            return Err(problem.help("declare another memory, or remove `[holds code]`"));
        }
        if !matches!(self.shape_of(id)?.source, Source::Memory(address) if address.width == width) {
            let text = format!("its addresses must have {width} bits, as those of data do");
            return Err(Problem::new(span, text));
        }
        // ELF32 has to hold both memories, one after the other.
        if width > 24 {
            let text = "code can have a memory of its own only if an address has at most 24 bits";
            return Err(Problem::new(span, text));
        }
        self.isa.platform.elf_data_base = Some(1 << width);
        Ok(())
    }

    pub(super) fn shape_of(&mut self, id: DefinitionId) -> Checked<Rc<Shape>> {
        match self.meaning(id)? {
            Meaning::Storage(shape) => Ok(shape),
            _ => Err(Problem::new(self.definition(id).name.span, "this is not a register")),
        }
    }

    pub(super) fn shape(&mut self, id: DefinitionId) -> Checked<Shape> {
        let definition = self.definition(id);
        let fault = |text: &str| Err(Problem::new(definition.name.span, text));
        let (count, element, source) = match definition.body {
            _ if self.syntax.scopes[definition.scope].parent.is_none() => {
                return fault("this belongs inside an instruction set");
            }
            Body::Register(ty) => {
                let (count, element) = self.register_type(ty)?;
                (count, element, Source::File(self.add_file(definition, count, element)?))
            }
            Body::Alias { ty, target } => self.alias(definition, ty, target)?,
            Body::Counter { ty, target } => {
                let element = match (ty, target) {
                    (Some(ty), _) => self.sized_type(ty)?.into(),
                    (None, Some(target)) => self.place(target)?.ty,
                    (None, None) => return fault("this needs a type"),
                };
                let ahead = ["next next", "next"]
                    .iter()
                    .position(|name| self.is_annotated(definition, name));
                (None, element, Source::Counter(ahead.map_or(0, |position| 2 - position as u8)))
            }
            Body::Memory { address, cell } => {
                let (address, element) = (self.sized_type(address)?, self.tensor_type(cell)?);
                if [self.memory, self.code_memory].contains(&Some(id)) && element.width() != 8 {
                    return Err(self
                        .fault(cell, "memory must be addressed in bytes")
                        .help("write `Bits<8>`"));
                }
                (None, element, Source::Memory(address))
            }
            _ => return fault("this is not a register"),
        };
        if matches!(source, Source::Memory(Type { width: 65.., .. }))
            || matches!(source, Source::Counter(_)) && element.width() > 64
        {
            return fault("an address has at most 64 bits");
        }
        let constants = self.constant_elements(definition, count, element)?;
        Ok(Shape { count, element, source, constants })
    }

    /// The outermost size of a type counts registers, unless it is the width of a single one.
    fn register_type(&mut self, ty: RegisterType) -> Checked<(Option<u32>, Tensor)> {
        let (base, mut sizes) = self.sizes(ty.element)?;
        let widths = usize::from(matches!(base, Declared::Unsized(_)));
        let (count, tree) = match ty.index {
            Some(index) => (1i128 << self.sized_type(index)?.width.min(100), index),
            None if sizes.len() <= widths => {
                return Ok((None, self.with_sizes(base, &sizes, ty.element)?));
            }
            None => {
                if let (1, &[count, width]) = (widths, &sizes[..])
                    && count != width
                    && !self.follows_openvadl(Construct::Dimensions(count, width), ty.element)
                {
                    sizes.reverse();
                }
                (sizes.remove(0), ty.element)
            }
        };
        let element = self.with_sizes(base, &sizes, ty.element)?;
        if !(1..=limits::FILE_REGISTERS.into()).contains(&count) {
            return Err(
                self.fault(tree, format!("a file has 1 to {} registers", limits::FILE_REGISTERS))
            );
        }
        Ok((Some(count as u32), element))
    }

    /// Adds a register file, and a further one for each upper part of registers too wide for one.
    fn add_file(
        &mut self,
        definition: &Definition,
        count: Option<u32>,
        element: Tensor,
    ) -> Checked<FileId> {
        let count = count.unwrap_or(1) as usize;
        self.charge(definition.name.span, self.isa.files.len() / 8)?;
        let (first, parts) = (self.isa.files.len(), spans(element.width()).count());
        let total =
            count * parts + self.isa.files.iter().map(|file| file.names.len()).sum::<usize>();
        if total > limits::REGISTERS || first + parts > limits::REGISTER_FILES {
            let text = format!(
                "there are over {} registers, or {} files",
                limits::REGISTERS,
                limits::REGISTER_FILES
            );
            return Err(Problem::new(definition.name.span, text));
        }
        let dwarf_base = self.annotated_number(definition, "dwarf")?;
        let name = self.spelling(definition.name.symbol);
        for (low, width) in spans(element.width()) {
            let part =
                RegisterFile { width, names: vec![Vec::new(); count], ..RegisterFile::default() };
            self.isa.files.push(match low {
                0 => {
                    let upper = (first + 1..first + parts).map(FileId::new).collect();
                    RegisterFile { name: name.to_owned(), dwarf_base, upper, ..part }
                }
                _ => RegisterFile {
                    name: format!("{name}@{low}"),
                    part_of: Some(FileId::new(first)),
                    ..part
                },
            });
        }
        Ok(FileId::new(first))
    }

    fn alias(
        &mut self,
        definition: &Definition,
        ty: Option<RegisterType>,
        target: Tree,
    ) -> Checked<(Option<u32>, Tensor, Source)> {
        let extends = self.annotation_value(definition, "overwrite source").map(|how| {
            match self.syntax.name(how).map(|name| self.spelling(name.symbol)) {
                Some(how @ ("zero" | "sign")) => Ok(how == "sign"),
                _ => Err(self.fault(how, "expected `zero` or `sign`")),
            }
        });
        let extends = extends.transpose()?;
        let declared = ty.map(|ty| self.register_type(ty)).transpose()?;
        if let Some(other) = self.storage(target) {
            let shape = self.shape_of(other)?;
            let (count, element) = declared.unwrap_or((shape.count, shape.element));
            let bits = |count: Option<u32>, element: Tensor| count.unwrap_or(1) * element.width();
            let (wide, narrow) = (
                element.width().max(shape.element.width()),
                element.width().min(shape.element.width()),
            );
            let narrows = count == shape.count && element.width() == narrow;
            let recuts =
                bits(count, element) == bits(shape.count, shape.element) && wide % narrow == 0;
            if matches!(shape.source, Source::Memory(_)) || !narrows && !recuts {
                return Err(
                    self.fault(target, "these registers do not have the bits of the alias's type")
                );
            }
            return Ok((count, element, Source::Recut(other, extends)));
        }
        let count = self.starred_count(target)?;
        let index = self.build.constant(0, index_width(count.unwrap_or(1)));
        let found = self.with_star(index, |this| this.place(target))?.ty;
        match declared.unwrap_or((count, found)) {
            (wanted, element) if wanted == count && element.width() == found.width() => {
                Ok((count, element, Source::Alias(target, extends)))
            }
            _ => Err(self.fault(target, format!("this is {found}, which is not the alias's type"))),
        }
    }

    /// The size of the file that `*` indexes in an alias's target.
    fn starred_count(&mut self, mut target: Tree) -> Checked<Option<u32>> {
        while let &[inner, ref arguments @ ..] = self.syntax.children(target) {
            if let (Some(file), &[index]) = (self.storage(inner), arguments)
                && self.syntax.kind(index) == Kind::Every
            {
                return Ok(self.shape_of(file)?.count);
            }
            self.steps += 1;
            target = inner;
        }
        Ok(None)
    }

    /// Runs `run` with `*` standing for `index`.
    pub(super) fn with_star<T>(&mut self, index: ExprId, run: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.frame.star.replace(index);
        let result = run(self);
        self.frame.star = outer;
        result
    }

    /// Reads `[zero : R(0)]` and `[const : R(1) = 1]`.
    fn constant_elements(
        &mut self,
        definition: &Definition,
        count: Option<u32>,
        element: Tensor,
    ) -> Checked<Vec<(u128, Vec<u128>)>> {
        let mut constants = Vec::new();
        let zeros = self.annotations(definition, "zero").flatten().map(|&tree| (tree, false));
        for (tree, has_value) in
            zeros.chain(self.annotations(definition, "const").flatten().map(|&tree| (tree, true)))
        {
            let (register, value) = match (has_value, self.syntax.parts(tree)) {
                (false, _) => (tree, self.convert_parts(Value::Exact(0), element, tree)?),
                (true, (Kind::Binary(Operator::Equal), &[register, value])) => {
                    let found = self.evaluate(value)?;
                    (register, self.convert_parts(found, element, value)?)
                }
                _ => return Err(self.fault(tree, "expected a register, `=` and its value")),
            };
            let own = Kind::Name(definition.name.symbol);
            let index = match (self.syntax.parts(register), count) {
                ((Kind::Call, &[file, index]), Some(count)) if self.syntax.kind(file) == own => {
                    self.index(index, count)?
                }
                ((kind, _), None) if kind == own => self.build.constant(0, 1),
                _ => {
                    let name = self.spelling(definition.name.symbol);
                    return Err(self.fault(register, format!("expected a register of `{name}`")));
                }
            };
            let known = self
                .build
                .value(index)
                .zip(value.iter().map(|&part| self.build.value(part)).collect());
            constants.push(known.ok_or_else(|| self.fault(tree, "this must be a constant"))?);
            if constants.len() > limits::LIST {
                return Err(
                    self.fault(tree, format!("over {} registers are constants", limits::LIST))
                );
            }
        }
        Ok(constants)
    }
}
