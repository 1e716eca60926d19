//! A notation for integer CLIF: values with operators, and structured control flow.

use ccgen_ir::Ty;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    self, Block, BlockArg, Function, InstBuilder, MemFlagsData, Type, types,
};
use std::cell::{Cell, RefCell};

/// A function under construction.
pub struct Code {
    function: RefCell<Function>,
    block: Cell<Block>,
    /// Whether code is being added to a path that is seldom taken.
    cold: Cell<bool>,
    /// The type of a register, or of two if they have 16 bits.
    pub word: Type,
    /// Whether they have 16 bits. Code must then be short before it is quick.
    pub is_small: bool,
}

/// A value. `>>` is logical, and comparisons are unsigned unless named otherwise.
#[derive(Clone, Copy)]
pub struct Value<'c> {
    pub code: &'c Code,
    id: ir::Value,
}

/// A place where paths meet, each bringing `N` values.
#[derive(Clone, Copy)]
pub struct Label<const N: usize>(Block);

/// A value, or a constant that takes the type of its neighbour.
pub trait Operand<'c>: Copy {
    fn beside(self, neighbour: Value<'c>) -> Value<'c>;
}

impl<'c> Operand<'c> for Value<'c> {
    fn beside(self, _: Value<'c>) -> Value<'c> {
        self
    }
}

impl<'c> Operand<'c> for i128 {
    fn beside(self, neighbour: Value<'c>) -> Value<'c> {
        neighbour.code.constant(neighbour.ty(), self)
    }
}

impl Code {
    pub fn new(mut function: Function, word: Ty) -> Self {
        let (is_small, word) = (word == Ty::I16, super::word_type(word.max(Ty::I32)));
        let entry = function.dfg.make_block();
        function.layout.append_block(entry);
        for parameter in function.signature.params.clone() {
            function.dfg.append_block_param(entry, parameter.value_type);
        }
        Self { function: function.into(), block: entry.into(), cold: false.into(), word, is_small }
    }

    pub fn finish(self) -> Function {
        self.function.into_inner()
    }

    /// The function's parameters; to be taken before any branch.
    pub fn parameters<const N: usize>(&self) -> [Value<'_>; N] {
        let function = self.function.borrow();
        let ids = function.dfg.block_params(self.block.get());
        std::array::from_fn(|index| Value { code: self, id: ids[index] })
    }

    pub fn result_type(&self) -> Type {
        self.function.borrow().signature.returns[0].value_type
    }

    fn append<T>(&self, build: impl FnOnce(&mut FuncCursor) -> T) -> T {
        build(&mut FuncCursor::new(&mut self.function.borrow_mut()).at_bottom(self.block.get()))
    }

    fn value(&self, build: impl FnOnce(&mut FuncCursor) -> ir::Value) -> Value<'_> {
        Value { code: self, id: self.append(build) }
    }

    pub fn constant(&self, ty: Type, value: i128) -> Value<'_> {
        if ty == types::I128 {
            return self.constant(types::I64, value >> 64).above(self.constant(types::I64, value));
        }
        let bits = value as u64 & u64::MAX >> (64 - ty.bits());
        self.value(|at| at.ins().iconst(ty, bits as i64))
    }

    pub fn label<const N: usize>(&self, types: [Type; N]) -> Label<N> {
        let dfg = &mut self.function.borrow_mut().dfg;
        let block = dfg.make_block();
        for ty in types {
            dfg.append_block_param(block, ty);
        }
        Label(block)
    }

    /// Continues at a label; the code so far must have ended in a jump or a return.
    pub fn place<const N: usize>(&self, label: Label<N>) -> [Value<'_>; N] {
        self.function.borrow_mut().layout.append_block(label.0);
        if self.cold.get() {
            self.function.borrow_mut().layout.set_cold(label.0);
        }
        self.block.set(label.0);
        self.parameters()
    }

    pub fn goto<const N: usize>(&self, label: Label<N>, values: [Value; N]) {
        self.append(|at| at.ins().jump(label.0, &arguments(values)));
    }

    /// Jumps if the condition holds, and otherwise goes on.
    pub fn goto_if<const N: usize>(&self, condition: Value, label: Label<N>, values: [Value; N]) {
        let next = self.label([]);
        self.append(|at| at.ins().brif(condition.id, label.0, &arguments(values), next.0, &[]));
        self.place(next);
    }

    pub fn ret(&self, value: Value) {
        self.ret_all([value]);
    }

    pub fn ret_all<'c>(&self, values: impl IntoIterator<Item = Value<'c>>) {
        let ids = Vec::from_iter(values.into_iter().map(|it| it.id));
        self.append(|at| at.ins().return_(&ids));
    }

    /// Runs `leave` if the condition holds; it must end in a jump or a return.
    pub fn when(&self, condition: Value, leave: impl FnOnce()) {
        self.fork(condition, self.cold.get(), leave);
    }

    /// As [`Code::when`], for a condition that seldom holds.
    pub fn rarely(&self, condition: Value, leave: impl FnOnce()) {
        self.fork(condition, true, leave);
    }

    /// Marks the labels that `build` places as seldom reached.
    pub fn seldom(&self, build: impl FnOnce()) {
        let was_cold = self.cold.replace(true);
        build();
        self.cold.set(was_cold);
    }

    fn fork(&self, condition: Value, cold: bool, leave: impl FnOnce()) {
        let (taken, next) = (self.label([]), self.label([]));
        self.append(|at| at.ins().brif(condition.id, taken.0, &[], next.0, &[]));
        let was_cold = self.cold.replace(cold);
        self.place(taken);
        leave();
        self.cold.set(was_cold);
        self.place(next);
    }

    /// The results of `change` if the condition holds, and otherwise `values`.
    pub fn update<'c, const N: usize>(
        &'c self,
        condition: Value,
        values: [Value<'c>; N],
        change: impl FnOnce() -> [Value<'c>; N],
    ) -> [Value<'c>; N] {
        let (taken, join) = (self.label([]), self.label(values.map(Value::ty)));
        self.append(|at| at.ins().brif(condition.id, taken.0, &[], join.0, &arguments(values)));
        self.place(taken);
        self.goto(join, change());
        self.place(join)
    }

    /// Applies `step` to the values, at least once, until the condition that it gives fails.
    pub fn repeat_while<'c, const N: usize>(
        &'c self,
        values: [Value<'c>; N],
        step: impl FnOnce([Value<'c>; N]) -> ([Value<'c>; N], Value<'c>),
    ) -> [Value<'c>; N] {
        let body = self.label(values.map(Value::ty));
        self.goto(body, values);
        let (values, again) = step(self.place(body));
        self.goto_if(again, body, values);
        values
    }

    /// Applies `step` to the values for as long as `test` holds of them.
    pub fn repeat<'c, const N: usize>(
        &'c self,
        values: [Value<'c>; N],
        test: impl Fn([Value<'c>; N]) -> Value<'c>,
        step: impl FnOnce([Value<'c>; N]) -> [Value<'c>; N],
    ) -> [Value<'c>; N] {
        let types = values.map(Value::ty);
        let (body, exit) = (self.label(types), self.label(types));
        let branch = |values: [Value<'c>; N]| {
            let (again, values) = (test(values), arguments(values));
            self.append(|at| at.ins().brif(again.id, body.0, &values, exit.0, &values));
        };
        branch(values);
        branch(step(self.place(body)));
        self.place(exit)
    }
}

fn arguments<const N: usize>(values: [Value; N]) -> [BlockArg; N] {
    values.map(|value| BlockArg::Value(value.id))
}

macro_rules! operators {
    ($($operator:ident $method:ident $opcode:ident,)*) => {$(
        impl<'c, T: Operand<'c>> std::ops::$operator<T> for Value<'c> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                let other = other.beside(self);
                self.code.value(|at| at.ins().$opcode(self.id, other.id))
            }
        }
    )*};
}
operators! {
    Add add iadd, Sub sub isub, Mul mul imul, Div div udiv, Rem rem urem,
    BitAnd bitand band, BitOr bitor bor, BitXor bitxor bxor,
}

/// A count is taken modulo the width, and may have another type than the value.
macro_rules! shifts {
    ($($operator:ident $method:ident $opcode:ident,)*) => {$(
        impl<'c, T: Operand<'c>> std::ops::$operator<T> for Value<'c> {
            type Output = Self;

            fn $method(self, count: T) -> Self {
                let count = count.beside(self.code.constant(types::I32, 0));
                self.code.value(|at| at.ins().$opcode(self.id, count.id))
            }
        }
    )*};
}
shifts! { Shl shl ishl, Shr shr ushr, }

impl std::ops::Not for Value<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.code.value(|at| at.ins().bnot(self.id))
    }
}

impl std::ops::Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.code.value(|at| at.ins().ineg(self.id))
    }
}

macro_rules! comparisons {
    ($($method:ident $condition:ident,)*) => {$(
        pub fn $method(self, other: impl Operand<'c>) -> Self {
            let other = other.beside(self);
            self.code.value(|at| at.ins().icmp(IntCC::$condition, self.id, other.id))
        }
    )*};
}

impl<'c> Value<'c> {
    comparisons! {
        eq Equal, ne NotEqual, lt UnsignedLessThan, le UnsignedLessThanOrEqual,
        gt UnsignedGreaterThan, ge UnsignedGreaterThanOrEqual,
        signed_lt SignedLessThan, signed_gt SignedGreaterThan,
    }

    pub fn ty(self) -> Type {
        self.code.function.borrow().dfg.value_type(self.id)
    }

    pub fn bits(self) -> i128 {
        self.ty().bits().into()
    }

    /// A constant of this value's type.
    pub fn like(self, constant: i128) -> Self {
        constant.beside(self)
    }

    pub fn negative(self) -> Self {
        self.signed_lt(0)
    }

    /// All ones if the value is negative, and otherwise zero.
    pub fn sign_mask(self) -> Self {
        let count = self.code.constant(types::I32, self.bits() - 1);
        self.code.value(|at| at.ins().sshr(self.id, count.id))
    }

    pub fn leading_zeros(self) -> Self {
        self.code.value(|at| at.ins().clz(self.id))
    }

    /// Twice the value plus a carry, and the carry that this leaves.
    pub fn doubled(self, carry: Option<Self>) -> (Self, Self) {
        let (sum, carry) = self.code.append(|at| match carry {
            Some(carry) => at.ins().uadd_overflow_cin(self.id, self.id, carry.id),
            None => at.ins().uadd_overflow(self.id, self.id),
        });
        (Self { id: sum, ..self }, Self { id: carry, ..self })
    }

    /// The upper half of the unsigned product.
    pub fn high_product(self, other: Self) -> Self {
        self.code.value(|at| at.ins().umulhi(self.id, other.id))
    }

    /// The value cut or padded with zeros at its upper end.
    pub fn to(self, ty: Type) -> Self {
        match ty.bits().cmp(&self.ty().bits()) {
            std::cmp::Ordering::Less => self.code.value(|at| at.ins().ireduce(ty, self.id)),
            std::cmp::Ordering::Equal => self,
            std::cmp::Ordering::Greater => self.code.value(|at| at.ins().uextend(ty, self.id)),
        }
    }

    /// The value cut or padded with zeros at its lower end.
    pub fn top(self, ty: Type) -> Self {
        match i128::from(ty.bits()) - self.bits() {
            0 => self,
            more @ 1.. => self.to(ty) << more,
            fewer => (self >> -fewer).to(ty),
        }
    }

    /// The upper and the lower half.
    pub fn halves(self) -> (Self, Self) {
        let half = self.ty().half_width().expect("only wide values are halved");
        (self.top(half), self.to(half))
    }

    /// The value of twice the width that has this one as its upper half.
    pub fn above(self, low: Self) -> Self {
        if self.ty() == types::I64 {
            return self.code.value(|at| at.ins().iconcat(low.id, self.id));
        }
        let double = self.ty().double_width().expect("no value has more than 128 bits");
        self.top(double) | low.to(double)
    }

    pub fn load(self, ty: Type, flags: MemFlagsData, offset: i128) -> Self {
        let address = self.to(self.code.word);
        self.code.value(|at| at.ins().load(ty, flags, address.id, offset as i32))
    }

    pub fn store(self, value: Self, flags: MemFlagsData, offset: i128) {
        let address = self.to(self.code.word);
        self.code.append(|at| at.ins().store(flags, value.id, address.id, offset as i32));
    }
}
