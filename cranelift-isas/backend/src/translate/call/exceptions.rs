//! `try_call`: a call that ends its block, and goes on at its normal return or at a handler.
//!
//! Each of those successors gets a block of its own. Its parameters are what arrives in registers, the
//! results or the two payloads, and it passes them on as the CLIF edge asks.

use super::Prepared;
use crate::translate::{Translator, integer_type};
use ccgen_ir::{BlockId, Exit, Handler};
use cranelift_codegen::ir::{self as clif, AbiParam, ExceptionTableItem, types};

impl Translator<'_> {
    /// The block to which handler number `index` of the `try_call` that ends `block` unwinds.
    pub(in crate::translate) fn handler_block(
        &mut self,
        block: clif::Block,
        index: usize,
    ) -> BlockId {
        if let Some(&handler) = self.handlers.get(&(block, index)) {
            return handler;
        }
        let handler = self.new_block(true);
        self.handlers.insert((block, index), handler);
        handler
    }

    pub(super) fn try_call(
        &mut self,
        call: Prepared,
        table: clif::ExceptionTable,
        block: clif::Block,
    ) {
        let source = self.source;
        let (table, from) = (&source.dfg.exception_tables[table], self.current);
        let normal = self.next_block();
        let (mut handlers, mut count) = (Vec::new(), 0);
        for item in table.items() {
            let (tag, target) = match item {
                ExceptionTableItem::Tag(tag, target) => (Some(tag.as_u32()), target),
                ExceptionTableItem::Default(target) => (None, target),
                ExceptionTableItem::Context(value) => {
                    handlers.push(Handler::Context(self.get(value)[0]));
                    continue;
                }
            };
            self.current = self.handler_block(block, count);
            count += 1;
            let payloads = [(); 2].map(|()| {
                let word = self.parameters(self.current, integer_type(self.word));
                self.with_upper_zeros(&AbiParam::new(types::I32), word)
            });
            let edge = self.edge(target, &[], &payloads);
            self.finish(Exit::Jump(edge));
            handlers.push(Handler::Catch(tag, self.current));
        }
        self.current = normal;
        let signature = &source.dfg.signatures[table.signature()];
        let results =
            self.results(&call, signature, |this, ty, _| this.program.parameter(normal, ty, 0));
        let edge = self.edge(*table.normal_return(), &results, &[]);
        self.finish(Exit::Jump(edge));
        self.current = from;
        self.finish(Exit::TryCall { call: call.index, normal, handlers });
    }
}
