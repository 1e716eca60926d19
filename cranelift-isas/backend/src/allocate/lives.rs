//! Where each virtual register is live, and which of them can share one place.

use super::shape::Shape;
use crate::vcode::{VCode, span};
use regalloc2::{OperandConstraint, OperandKind, OperandPos, PReg};
use smallvec::SmallVec;

/// The points from one up to, and without, another.
pub(super) type Span = (u32, u32);
pub(super) type Spans = SmallVec<[Span; 2]>;

/// The most spans that a web may gather, which keeps merging linear.
const MOST_SPANS: usize = 400;

/// Each unit has four points: for the moves before it, its reads, its writes, and the moves after.
pub(super) mod point {
    pub fn before(unit: u32) -> u32 {
        4 * unit
    }

    pub fn early(unit: u32) -> u32 {
        4 * unit + 1
    }

    pub fn late(unit: u32) -> u32 {
        4 * unit + 2
    }

    pub fn after(unit: u32) -> u32 {
        4 * unit + 3
    }

    pub fn unit(point: u32) -> usize {
        point as usize / 4
    }
}

/// What an operand asks of its value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// A register of its own.
    Register,
    /// A move to or from this register.
    Fixed(PReg),
    /// A move to the register of the output with this index.
    Tied(u32),
}

/// An operand.
#[derive(Clone, Copy)]
pub(super) struct Mention {
    pub vreg: u32,
    pub unit: u32,
    pub is_def: bool,
    pub need: Need,
    /// When the operand's register is in use.
    pub span: Span,
    /// What that register's number must be below.
    pub limit: u8,
}

/// Virtual registers that are never live together, and are best kept in one place.
#[derive(Default)]
pub(super) struct Web {
    pub spans: Spans,
    pub mentions: SmallVec<[u32; 4]>,
    /// The virtual registers that it is copied to or from, and how often.
    pub partners: SmallVec<[(u32, f32); 2]>,
    pub members: u32,
}

pub(super) struct Lives {
    /// The operands, in the order of their units.
    pub mentions: Vec<Mention>,
    /// For each virtual register: where it is live, where it is defined, and its web.
    pub spans: Vec<Spans>,
    pub births: Vec<u32>,
    pub web_of: Vec<u32>,
    /// The webs, each under the number of one of its members.
    pub webs: Vec<Web>,
}

/// Nothing, if an operand must be on the stack.
fn mentions(code: &VCode) -> Option<Vec<Mention>> {
    let mut mentions: Vec<Mention> = Vec::with_capacity(code.operands.len());
    for (unit, operands) in
        (0..).zip(code.units.iter().map(|unit| &code.operands[span(&unit.operands)]))
    {
        let first = mentions.len();
        for operand in operands {
            let is_def = operand.kind() == OperandKind::Def;
            let (early, late, after) = (point::early(unit), point::late(unit), point::after(unit));
            let mut span = match (is_def, operand.pos()) {
                (false, OperandPos::Early) => (early, late),
                (true, OperandPos::Late) => (late, after),
                _ => (early, after),
            };
            let (mut need, mut limit) = (Need::Register, u8::MAX);
            match operand.constraint() {
                OperandConstraint::Reg => {}
                OperandConstraint::Limit(below) => limit = below as u8,
                OperandConstraint::FixedReg(preg) => need = Need::Fixed(preg),
                OperandConstraint::Reuse(input) => {
                    mentions[first + input].need = Need::Tied(mentions.len() as u32);
                    span.0 = early;
                }
                OperandConstraint::Any | OperandConstraint::Stack => return None,
            }
            mentions.push(Mention {
                vreg: operand.vreg().vreg() as u32,
                unit,
                is_def,
                need,
                span,
                limit,
            });
        }
    }
    Some(mentions)
}

fn overlap(a: &[Span], b: &[Span]) -> bool {
    let (few, many) = if a.len() < b.len() { (a, b) } else { (b, a) };
    few.iter().any(|&(from, to)| {
        many.get(many.partition_point(|span| span.1 <= from)).is_some_and(|span| span.0 < to)
    })
}

/// Appends a span that starts no earlier than the last one ends.
pub(super) fn append(spans: &mut Spans, span: Span) {
    match spans.last_mut() {
        Some(last) if last.1 == span.0 => last.1 = span.1,
        _ => spans.push(span),
    }
}

fn merged(mut a: &[Span], b: &[Span]) -> Spans {
    let mut all = Spans::new();
    for &span in b {
        let earlier = a.iter().take_while(|other| other.0 < span.0).count();
        a[..earlier].iter().chain([&span]).for_each(|&next| append(&mut all, next));
        a = &a[earlier..];
    }
    a.iter().for_each(|&next| append(&mut all, next));
    all
}

impl Lives {
    pub fn new(code: &VCode, shape: &Shape) -> Option<Self> {
        let count = code.banks.len();
        let mut this = Self {
            mentions: mentions(code)?,
            spans: crate::lists::defaults(count),
            births: vec![u32::MAX; count],
            web_of: (0..count as u32).collect(),
            webs: Vec::new(),
        };
        this.trace(code, shape)?;
        let own =
            |spans: &Spans| Web { spans: Spans::from_slice(spans), members: 1, ..Web::default() };
        this.webs = this.spans.iter().map(own).collect();
        this.coalesce(code, shape);
        for (index, mention) in (0..).zip(&this.mentions) {
            this.webs[this.web_of[mention.vreg as usize] as usize].mentions.push(index);
        }
        Some(this)
    }

    /// Follows each virtual register back from its uses to its definition.
    fn trace(&mut self, code: &VCode, shape: &Shape) -> Option<()> {
        let mut ends: Vec<(u32, u32)> = Vec::with_capacity(self.mentions.len() + self.births.len());
        for mention in &self.mentions {
            let moved = mention.need != Need::Register;
            if mention.is_def {
                let birth = if moved { point::after(mention.unit) } else { mention.span.0 };
                self.births[mention.vreg as usize] = birth;
                ends.extend((!moved).then_some((mention.vreg, mention.span.1)));
            } else {
                ends.push((mention.vreg, if moved { mention.span.0 } else { mention.span.1 }));
            }
        }
        for (block, &(start, end)) in code.blocks.iter().zip(&shape.spans) {
            for parameter in &block.parameters {
                self.births[parameter.vreg()] = start;
                ends.push((parameter.vreg() as u32, start + 1));
            }
            ends.extend(block.args.iter().map(|arg| (arg.vreg() as u32, end)));
        }
        let mut distant = Vec::with_capacity(ends.len() / 2);
        for (vreg, end) in ends {
            let birth = Some(self.births[vreg as usize]).filter(|&birth| birth != u32::MAX)?;
            match &mut self.spans[vreg as usize] {
                _ if shape.block_at(birth) != shape.block_at(end - 1) => distant.push((vreg, end)),
                spans if spans.is_empty() => spans.push((birth, end)),
                spans => spans[0].1 = spans[0].1.max(end),
            }
        }
        distant.sort_unstable_by_key(|used: &(u32, u32)| used.0);

        let mut live_until = vec![0; code.blocks.len()];
        let (mut visited, mut pending) = (Vec::new(), Vec::new());
        for uses in distant.chunk_by(|a, b| a.0 == b.0) {
            let (birth, spans) =
                (self.births[uses[0].0 as usize], &mut self.spans[uses[0].0 as usize]);
            let home = shape.block_at(birth);
            pending.extend(uses.iter().map(|&(_, end)| (shape.block_at(end - 1), end)));
            while let Some((block, end)) = pending.pop() {
                if live_until[block] == 0 {
                    visited.push(block);
                    let before = code.blocks[block].predecessors.iter().filter(|_| block != home);
                    pending.extend(before.map(|b| (b.index(), shape.spans[b.index()].1)));
                }
                live_until[block] = live_until[block].max(end);
            }
            visited.sort_unstable();
            spans.clear();
            for block in visited.drain(..) {
                let start = if block == home { birth } else { shape.spans[block].0 };
                append(spans, (start, std::mem::take(&mut live_until[block])));
            }
        }
        Some(())
    }

    fn find(&mut self, mut vreg: u32) -> u32 {
        while self.web_of[vreg as usize] != vreg {
            self.web_of[vreg as usize] = self.web_of[self.web_of[vreg as usize] as usize];
            vreg = self.web_of[vreg as usize];
        }
        vreg
    }

    /// Joins the two ends of each copy where they are never live together, the hottest first.
    fn coalesce(&mut self, code: &VCode, shape: &Shape) {
        let mut copies = Vec::new();
        for (block, &frequency) in code.blocks.iter().zip(&shape.frequencies) {
            // A move in an otherwise empty block costs a jump as well.
            let cost = if block.edge { 2.0 * frequency } else { frequency };
            let parameters =
                block.successors.iter().flat_map(|next| &code.blocks[next.index()].parameters);
            let pairs = block.args.iter().zip(parameters);
            copies.extend(
                pairs.map(|(arg, parameter)| (cost, arg.vreg() as u32, parameter.vreg() as u32)),
            );
        }
        for mention in &self.mentions {
            if let Need::Tied(output) = mention.need {
                let output = self.mentions[output as usize].vreg;
                copies.push((shape.frequency(mention.unit), mention.vreg, output));
            }
        }
        copies.sort_by(|a, b| b.0.total_cmp(&a.0));
        copies.retain(|&(_, from, to)| {
            let (a, b) = (self.find(from) as usize, self.find(to) as usize);
            if a == b {
                return false;
            }
            let (first, second) = (&self.webs[a].spans, &self.webs[b].spans);
            if first.len() + second.len() > MOST_SPANS || overlap(first, second) {
                return true;
            }
            let absorbed = std::mem::take(&mut self.webs[a]);
            let web = &mut self.webs[b];
            web.spans = merged(&web.spans, &absorbed.spans);
            web.members += absorbed.members;
            self.web_of[a] = b as u32;
            false
        });
        for vreg in 0..self.web_of.len() {
            self.web_of[vreg] = self.find(vreg as u32);
        }
        for (cost, from, to) in copies {
            let (a, b) = (self.web_of[from as usize], self.web_of[to as usize]);
            self.webs[a as usize].partners.push((b, cost));
            self.webs[b as usize].partners.push((a, cost));
        }
    }
}
