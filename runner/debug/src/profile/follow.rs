//! Runs a program a step at a time, noting its calls and the edges of its control flow.
//!
//! No instruction is known by name. A *call* is a jump to a function's start by an instruction that
//! saves something of its own address, and a *return* is a jump to where a call left off. Any other
//! way into a function is a tail call or, if that function is waiting in a call, an unwinding.

use ccgen_model::{Action, Decoded, Expr, Isa, Placed};
use ccgen_sim::{Ending, Process};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The most contexts. Further calls count for their callers in the call tree.
const MOST_CONTEXTS: usize = 1 << 16;
/// The most calls that are remembered. A program that never returns must not use up memory.
const MOST_FRAMES: usize = 1 << 22;

/// An instruction, or a bundle, that ran.
pub struct Site {
    pub pc: u64,
    pub end: u64,
    pub instructions: Vec<(u64, Decoded)>,
    /// Its place in the list of functions, or that list's length if it is in none.
    pub function: usize,
    links: bool,
    /// Whether it is a branch whose fields say where it goes, and so is no return.
    is_direct: bool,
    /// The sites of its function that ran next, with any call between them left out.
    pub successors: Vec<usize>,
    /// How often it ran in each context.
    pub runs: Vec<(usize, u64)>,
}

/// A function, as it is reached by one chain of calls. A recursive call goes back to the context that
/// the function already has in the chain.
pub struct Context {
    pub function: usize,
    pub parent: Option<usize>,
}

/// A call that has not returned.
struct Frame {
    site: usize,
    context: usize,
}

/// What a run has shown. Sites are in the order in which they first ran.
#[derive(Default)]
pub struct Trace {
    pub sites: Vec<Site>,
    pub contexts: Vec<Context>,
    by_address: FxHashMap<u64, usize>,
    by_parent: FxHashMap<(Option<usize>, usize), usize>,
    frames: Vec<Frame>,
}

fn links(isa: &Isa, Decoded { instruction, fields }: &Decoded) -> bool {
    let (graph, effects) = (&isa[*instruction].graph, &isa[*instruction].effects);
    let stateful = graph.dependents(|it| matches!(it, Expr::Register(..) | Expr::Memory(_)));
    let saves_address = |effect: &ccgen_model::Effect| match effect.action {
        Action::Register { value, .. } | Action::Memory { value, .. } => {
            let may_hold = |it: ccgen_model::ExprId| {
                stateful[it.index()] || graph.evaluate(it, &mut Placed { fields, pc: 0 }) != 0
            };
            graph.reads(value, Expr::Pc) && effect.guard.is_none_or(may_hold)
        }
        _ => false,
    };
    effects.iter().any(|it| matches!(it.action, Action::Jump { .. }))
        && effects.iter().any(saves_address)
}

/// Where an instruction at `pc` may jump to, if its fields alone say that.
pub fn direct_target(isa: &Isa, pc: u64, Decoded { instruction, fields }: &Decoded) -> Option<u64> {
    let (graph, leaves) = (&isa[*instruction].graph, &mut Placed { fields, pc });
    let stateful = graph.dependents(|it| matches!(it, Expr::Register(..) | Expr::Memory(_)));
    isa[*instruction].effects.iter().find_map(|effect| {
        let Action::Jump { target } = effect.action else { return None };
        let may_hold =
            effect.guard.is_none_or(|it| stateful[it.index()] || graph.evaluate(it, leaves) != 0);
        (may_hold && !stateful[target.index()]).then(|| graph.evaluate(target, leaves) as u64)
    })
}

impl Trace {
    /// Runs a program to its end. `functions` are in order of address.
    pub fn record(
        isa: &Isa,
        process: &mut Process,
        functions: &[Range<u64>],
        limit: u64,
    ) -> (Self, Ending) {
        let mut trace = Self::default();
        let mut at = trace.site(isa, process, functions);
        let mut context = trace.context(None, trace.sites[at].function);
        let mut is_calling = false;
        loop {
            let before = process.simulator().instructions();
            let ending = process.step(limit);
            let site = &mut trace.sites[at];
            if process.simulator().instructions() > before {
                site.count(context);
            }
            if let Some(ending) = ending {
                return (trace, ending);
            }
            // With delay slots, a call takes effect some instructions later.
            is_calling |= site.links;
            let (pc, end) = (process.simulator().pc(), site.end);
            let known =
                trace.sites[at].successors.iter().copied().find(|&it| trace.sites[it].pc == pc);
            if let Some(next) = known.filter(|_| pc == end) {
                at = next;
                continue;
            }
            let next = trace.site(isa, process, functions);
            let function = trace.sites[next].function;
            let is_start = functions.get(function).is_none_or(|it| it.start == pc);
            let stays = function == trace.sites[at].function;
            let is_call = is_calling && is_start && !(stays && pc == end);
            is_calling &= stays && pc == end;
            let is_return = trace.frames.last().is_some_and(|it| trace.sites[it.site].end == pc);
            if is_call {
                if trace.frames.len() == MOST_FRAMES {
                    trace.frames.drain(..MOST_FRAMES / 2);
                }
                trace.frames.push(Frame { site: at, context });
                context = trace.context(Some(context), function);
            } else if stays && (!is_return || pc == end || trace.sites[at].is_direct) {
                trace.connect(at, next);
            } else if let Some(frame) = trace.unwind(function, is_start) {
                trace.connect(frame.site, next);
                context = frame.context;
            } else {
                context = trace.context(Some(context), function);
            }
            at = next;
        }
    }

    /// Ends the calls up to the latest that `function` made, if control goes back into it.
    fn unwind(&mut self, function: usize, is_start: bool) -> Option<Frame> {
        let made_it = |frame: &Frame| self.sites[frame.site].function == function;
        let depth = (!is_start).then(|| self.frames.iter().rposition(made_it))??;
        self.frames.drain(depth..).next()
    }

    fn connect(&mut self, from: usize, to: usize) {
        let successors = &mut self.sites[from].successors;
        if !successors.contains(&to) {
            successors.push(to);
        }
    }

    /// The site that runs next.
    fn site(&mut self, isa: &Isa, process: &mut Process, functions: &[Range<u64>]) -> usize {
        let pc = process.simulator().pc();
        *self.by_address.entry(pc).or_insert_with(|| {
            let instructions = process.simulator().next_instructions().unwrap_or_default();
            let end =
                instructions.last().map_or(pc, |it| it.0 + u64::from(isa[it.1.instruction].bytes));
            let place = functions.partition_point(|it| it.end <= pc);
            let function = if functions.get(place).is_some_and(|it| it.start <= pc) {
                place
            } else {
                functions.len()
            };
            let links = instructions.iter().any(|it| links(isa, &it.1));
            let is_direct = instructions.iter().any(|it| direct_target(isa, it.0, &it.1).is_some());
            let (successors, runs) = Default::default();
            self.sites.push(Site {
                pc,
                end,
                instructions,
                function,
                links,
                is_direct,
                successors,
                runs,
            });
            self.sites.len() - 1
        })
    }

    fn context(&mut self, parent: Option<usize>, function: usize) -> usize {
        if let Some(&known) = self.by_parent.get(&(parent, function)) {
            return known;
        }
        if let Some(parent) = parent.filter(|_| self.by_parent.len() >= MOST_CONTEXTS) {
            return parent;
        }
        let mut chain = std::iter::successors(parent, |&it| self.contexts[it].parent);
        let found = chain.find(|&it| self.contexts[it].function == function).unwrap_or_else(|| {
            self.contexts.push(Context { function, parent });
            self.contexts.len() - 1
        });
        self.by_parent.insert((parent, function), found);
        found
    }
}

impl Site {
    fn count(&mut self, context: usize) {
        match self.runs.iter().position(|it| it.0 == context) {
            Some(at) => {
                self.runs[at].1 += 1;
                self.runs.swap(0, at);
            }
            None => self.runs.push((context, 1)),
        }
    }
}
