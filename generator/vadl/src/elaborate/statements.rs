//! Turns statements into guarded effects.

use super::Elaborator;
use crate::diagnostics::Checked;
use crate::syntax::{Body, Combine, DefinitionId, Kind, Tree};
use ccgen_model::{Action, ExprId};

impl Elaborator<'_> {
    /// Adds the effects of a whole behaviour to the frame.
    pub(super) fn perform(&mut self, statement: Tree) -> Checked<()> {
        let always = self.build.truth(true);
        self.execute(statement, always)?;
        self.merge_lanes();
        Ok(())
    }

    /// Adds the effects that a statement has when `path` holds.
    fn execute(&mut self, tree: Tree, path: ExprId) -> Checked<()> {
        if self.build.value(path) == Some(0) {
            return Ok(());
        }
        self.nested(self.syntax.span(tree), |this| this.execute_node(tree, path))
    }

    fn execute_node(&mut self, tree: Tree, path: ExprId) -> Checked<()> {
        match self.syntax.parts(tree) {
            (Kind::Block, statements) => {
                statements.iter().try_for_each(|&next| self.execute(next, path))
            }
            (Kind::Assign, &[target, value]) => {
                let target = self.place(target)?;
                let found = self.evaluate(value)?;
                let (value, guard) =
                    (self.convert_parts(found, target.ty, value)?, self.unless_raised(path));
                self.store(&target.place, 0, &value, guard, tree)
            }
            (Kind::Forall(Combine::Do), &[body, ref indices @ ..]) => {
                let first = self.frame.effects.len();
                self.unroll(indices, &mut |this| this.execute(body, path))?;
                self.note_lanes(first);
                Ok(())
            }
            (Kind::Let(name, status), &[value, body]) => {
                self.bind(name, status, value, |this| this.execute(body, path))
            }
            (Kind::If, &[condition, then, ref otherwise @ ..]) => {
                let condition = self.condition(condition)?;
                let rest = self.branch(condition, then, path)?;
                otherwise.iter().try_for_each(|&otherwise| self.execute(otherwise, rest))
            }
            (Kind::Match, &[value, ref arms @ ..]) => {
                let (value, mut rest) = (self.evaluate(value)?, path);
                for &arm in arms {
                    let (hit, body) = match *self.syntax.children(arm) {
                        [] => continue,
                        [body] => (self.build.truth(true), body),
                        [body, ref patterns @ ..] => (self.is_among(&value, patterns)?, body),
                    };
                    rest = self.branch(hit, body, rest)?;
                }
                Ok(())
            }
            (Kind::Raise, &[body]) if self.exception_call(body).is_some() => {
                self.execute(body, path)
            }
            (Kind::Raise, &[body]) => {
                self.raise("exception", path, |this| this.execute(body, path))
            }
            (Kind::Unsupported(keyword), _) => Err(self.unsupported(keyword, tree)),
            (Kind::Issue, _) => {
                Err(self.fault(tree, "only a pseudo instruction can list instructions"))
            }
            _ => self.call_exception(tree, path),
        }
    }

    /// Executes `body` when `condition` holds, and gives the path on which it does not.
    fn branch(&mut self, condition: ExprId, body: Tree, path: ExprId) -> Checked<ExprId> {
        let (taken, opposite) = (self.build.and(path, condition), self.build.not(condition));
        self.execute(body, taken)?;
        Ok(self.build.and(path, opposite))
    }

    fn unless_raised(&mut self, path: ExprId) -> ExprId {
        let Some(raised) = self.frame.raised else { return path };
        let running = self.build.not(raised);
        self.build.and(path, running)
    }

    /// The callee and the arguments of a call, or of a bare name.
    pub(super) fn call_parts(&self, tree: Tree) -> (Tree, Vec<Tree>) {
        match self.syntax.parts(tree) {
            (Kind::Call, &[callee, ref arguments @ ..]) => (callee, arguments.to_vec()),
            _ => (tree, Vec::new()),
        }
    }

    fn exception_call(&self, tree: Tree) -> Option<DefinitionId> {
        let callee = self.global(self.call_parts(tree).0);
        callee.filter(|&id| matches!(self.definition(id).body, Body::Exception { .. }))
    }

    fn call_exception(&mut self, tree: Tree, path: ExprId) -> Checked<()> {
        let (callee, arguments) = self.call_parts(tree);
        if let Some(name) = self.syntax.name(callee).filter(|name| !self.is_local(name.symbol)) {
            let id = self.find(name, "exception")?;
            if let Body::Exception { parameters, body } = &self.definition(id).body {
                return self.invoke(id, parameters, &arguments, tree, |this| {
                    this.raise(this.spelling(name.symbol), path, |this| this.execute(*body, path))
                });
            }
        }
        Err(self
            .fault(tree, "this is not a statement")
            .help("an assignment is written `target := value`"))
    }

    fn raise(
        &mut self,
        name: &str,
        path: ExprId,
        body: impl FnOnce(&mut Self) -> Checked<()>,
    ) -> Checked<()> {
        let (guard, before) = (self.unless_raised(path), self.frame.raised);
        self.effect(guard, Action::Raise { name: name.to_owned() });
        body(self)?;
        self.frame.raised = Some(before.map_or(path, |before| self.build.or(before, path)));
        Ok(())
    }
}
