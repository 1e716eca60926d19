//! From the value of an operand back to the fields that give it.
//!
//! An inverse is exact: whatever fields it finds do give the value, and satisfy the condition. A
//! narrow operand is tabulated. A wide one is a set of lines, each guessed from the weights of its
//! bits and then proved. Where the proof fails the line is halved, so a special value leaves a hole.

use crate::{BinaryOp, Expr, ExprId, FieldId, Graph, Leaves, Terms, mask};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// The most field bits whose combinations are tried one by one.
const MOST_ENUMERATED_BITS: u32 = 16;
/// A line of up to this many bits is checked value by value, which is quicker than a proof.
const MOST_UNPROVED_BITS: usize = 5;
/// An operand with more bits than this, and no more holes than that, is not tabulated.
const SMALL_TABLE_BITS: u32 = 10;
const MOST_HOLES: u64 = 8;
/// How many lines are tried for an operand with holes. One hole takes two for each bit.
const MOST_HALVES: usize = 256;

/// Finds the fields for which one or more expressions have given values.
///
/// The fields are *packed* into one number, the first of [`Inverse::fields`] lowest.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Inverse {
    /// The fields that the expressions read, in ascending order, with their widths.
    pub fields: Vec<(FieldId, u8)>,
    /// The width of each expression, at most 64.
    pub widths: Vec<u8>,
    /// How the fields are found.
    pub method: Method,
}

/// How an [`Inverse`] works.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Method {
    /// Rows of the expressions' values followed by the packed fields, in ascending order.
    Table(Vec<u64>),
    /// For a single expression: the first of these that holds the value.
    Linear(Vec<Linear>),
}

/// The values `first + step * n` for each `n` of a number of bits, wrapping at the operand's width.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Linear {
    /// The value when `n` is zero.
    pub first: u64,
    /// The distance between values.
    pub step: u64,
    /// The packed fields when `n` is zero.
    pub base: u64,
    /// For each bit of `n`, lowest first, the bit of the packed fields that it flips.
    pub flips: Vec<u8>,
}

impl Linear {
    fn fields_for(&self, n: u64) -> u64 {
        let flips = self.flips.iter().enumerate();
        flips.fold(self.base, |packed, (bit, &flip)| packed ^ (n >> bit & 1) << flip)
    }

    /// The largest `n`.
    pub fn last(&self) -> u64 {
        mask(self.flips.len() as u8) as u64
    }

    #[inline]
    fn position(&self, value: u64, width: u8) -> Option<u64> {
        let distance = value.wrapping_sub(self.first) & mask(width) as u64;
        // Nearly every step is a power of two, and division is slow.
        let n = match self.step.is_power_of_two() {
            true => distance >> self.step.trailing_zeros(),
            false => distance / self.step,
        };
        (n * self.step == distance && n <= self.last()).then_some(n)
    }
}

/// Evaluates the expressions and the condition for packed fields.
struct Probe {
    graph: Graph,
    values: Vec<ExprId>,
    condition: Option<ExprId>,
    fields: Vec<(FieldId, u8)>,
    scratch: Vec<u128>,
}

struct Packed<'a>(&'a [(FieldId, u8)], u64);

impl Leaves for Packed<'_> {
    fn field(&mut self, field: FieldId) -> u128 {
        unpack(self.0, self.1).find(|found| found.0 == field).map_or(0, |found| found.1.into())
    }
}

/// Splits packed fields.
#[inline]
pub fn unpack(fields: &[(FieldId, u8)], mut packed: u64) -> impl Iterator<Item = (FieldId, u64)> {
    fields.iter().map(move |&(field, width)| {
        let value = packed & mask(width) as u64;
        packed = packed.unbounded_shr(width.into());
        (field, value)
    })
}

impl Probe {
    fn at(&mut self, packed: u64) -> Option<SmallVec<[u64; 4]>> {
        self.graph.evaluate_all(&mut Packed(&self.fields, packed), &mut self.scratch);
        let allowed = self.condition.is_none_or(|condition| self.scratch[condition.index()] != 0);
        allowed.then(|| self.values.iter().map(|id| self.scratch[id.index()] as u64).collect())
    }

    fn table(&mut self, bits: u32) -> Method {
        let mut rows: Vec<_> =
            (0..1 << bits).filter_map(|packed| Some((self.at(packed)?, packed))).collect();
        // Of equal rows the lowest encoding stays, as in assembly: formats list their highest field first.
        let fields = |packed| unpack(&self.fields, packed).map(|field| field.1);
        rows.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| fields(a.1).cmp(fields(b.1))));
        rows.dedup_by(|later, earlier| later.0 == earlier.0);
        Method::Table(rows.into_iter().flat_map(|(row, at)| row.into_iter().chain([at])).collect())
    }

    /// Fits a line to the bits of `free`, with the other bits as in `base`.
    fn line(&mut self, mut base: u64, free: u64, width: u8) -> Option<Linear> {
        let wrap = mask(width) as u64;
        let mut first = self.at(base)?[0];
        let origin = (base, first);
        let mut weights = Vec::new();
        for bit in (0..64).filter(|bit| free >> bit & 1 == 1) {
            let mut weight = self.at(origin.0 ^ 1 << bit)?[0].wrapping_sub(origin.1) & wrap;
            // A bit of negative weight counts upwards when it starts set.
            if weight > wrap / 2 + 1 {
                base ^= 1 << bit;
                first = first.wrapping_add(weight) & wrap;
                weight = weight.wrapping_neg() & wrap;
            }
            if weight != 0 {
                weights.push((weight, bit));
            }
        }
        weights.sort_unstable();
        let step = weights.first().map_or(1, |lowest| lowest.0);
        let doubles =
            weights.iter().enumerate().all(|(n, w)| u128::from(step) << n == u128::from(w.0));
        let line = Linear { first, step, base, flips: weights.iter().map(|w| w.1).collect() };
        (doubles && self.holds(&line, width)).then_some(line)
    }

    /// Whether each point of the line has its value, and satisfies the condition.
    fn holds(&mut self, line: &Linear, width: u8) -> bool {
        let mut at = |n: u64| {
            let expected = line.first.wrapping_add(line.step.wrapping_mul(n)) & mask(width) as u64;
            self.at(line.fields_for(n)).is_some_and(|values| values[0] == expected)
        };
        if line.flips.len() <= MOST_UNPROVED_BITS {
            return (0..=line.last()).all(at);
        }
        if !at(line.last()) {
            return false;
        }
        let mut terms = Terms::default();
        let n = terms.node(Expr::Param(0), line.flips.len() as u8);
        let roots: Vec<ExprId> = self.values.iter().copied().chain(self.condition).collect();
        let copies = terms.import(&self.graph, &roots, |terms, node| match node.expr {
            Expr::Pc => Some(terms.constant(0, node.width)),
            Expr::Field(field) => {
                let start: u8 = self.fields.iter().take_while(|f| f.0 != field).map(|f| f.1).sum();
                let mut value = terms.constant(0, node.width);
                for (from, &flip) in line.flips.iter().enumerate() {
                    if (start..start + node.width).contains(&flip) {
                        let bit = terms.slice(n, from as u8, 1);
                        value = terms.insert(value, flip - start, bit);
                    }
                }
                Some(terms.with_constant(BinaryOp::Xor, value, (line.base >> start).into()))
            }
            _ => None,
        });
        let n = terms.resize(n, width, false);
        let distance = terms.with_constant(BinaryOp::Mul, n, line.step.into());
        let expected = terms.with_constant(BinaryOp::Add, distance, line.first.into());
        let yes = terms.truth(true);
        terms.graph.proves(None, &[(copies[0], expected), (*copies.get(1).unwrap_or(&yes), yes)])
    }

    /// Fits one line to all the fields, or else several.
    fn lines(&mut self, bits: u32, width: u8) -> Option<Vec<Linear>> {
        let all = mask(bits as u8) as u64;
        let whole = self.line(0, all, width).map(|line| vec![line]);
        if whole.as_ref().is_some_and(|lines| self.covers(lines, all, width)) {
            return whole;
        }
        let by_mode = self.lines_by_mode(bits, width);
        if bits > MOST_ENUMERATED_BITS {
            return by_mode.or(whole).or_else(|| self.lines_by_sign(all, width));
        }
        by_mode.filter(|lines| self.covers(lines, all, width))
    }

    /// Whether the lines seem to hold every value. A bit that changes nothing in zero may still
    /// change other values, as a sign does. A wrong answer only loses constants.
    fn covers(&mut self, lines: &[Linear], all: u64, width: u8) -> bool {
        // An odd multiplier visits every setting of up to 10 bits, and spreads over more.
        (0..=all.min(1023)).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15) & all).all(|packed| {
            let held = |value| lines.iter().any(|line| line.position(value, width).is_some());
            self.at(packed).is_none_or(|values| held(values[0]))
        })
    }

    /// Fits one line for each setting of the fields that are narrower than the widest.
    fn lines_by_mode(&mut self, bits: u32, width: u8) -> Option<Vec<Linear>> {
        let widest = (0..self.fields.len()).max_by_key(|&n| self.fields[n].1)?;
        let low: u32 = self.fields[..widest].iter().map(|field| u32::from(field.1)).sum();
        let free_bits = self.fields[widest].1;
        let mode_bits = bits - u32::from(free_bits);
        if !(1..=6).contains(&mode_bits) || free_bits <= 6 {
            return None;
        }
        let free = (mask(free_bits) as u64) << low;
        let mut lines = Vec::new();
        for mode in 0..1u64 << mode_bits {
            let below = mode & mask(low as u8) as u64;
            let base = below | (mode >> low).unbounded_shl(low + u32::from(free_bits));
            match self.line(base, free, width) {
                Some(line) => lines.push(line),
                None if [0, 1 << low, free].iter().all(|n| self.at(base | n).is_none()) => {}
                None => return None,
            }
        }
        Some(lines)
    }

    /// Fits a line to each value of some one-bit field: a sign that inverts other bits of the operand.
    fn lines_by_sign(&mut self, all: u64, width: u8) -> Option<Vec<Linear>> {
        let mut low = 0;
        self.fields.clone().into_iter().find_map(|(_, bits)| {
            let sign = 1 << low;
            low += bits;
            (bits == 1).then_some(())?;
            [0, sign].into_iter().map(|base| self.line(base, all & !sign, width)).collect()
        })
    }

    /// The lines of an operand that is one line but for a few values that the condition forbids.
    /// They are far smaller than its table.
    fn holed(&mut self, bits: u32, width: u8) -> Option<Vec<Linear>> {
        let condition = self.condition.take_if(|_| bits > SMALL_TABLE_BITS)?;
        let whole = self.line(0, mask(bits as u8) as u64, width);
        self.condition = Some(condition);
        let whole = whole.filter(|line| line.flips.len() == bits as usize)?;
        let lines = self.halves(bits, width);
        let points: u64 = lines.iter().map(|line| line.last() + 1).sum();
        (points + MOST_HOLES > whole.last()).then_some(lines)
    }

    /// Fits lines to a wide operand that has special values, or of which the condition allows only
    /// a part. The longest lines come first.
    fn partial_lines(&mut self, bits: u32, width: u8) -> Option<Vec<Linear>> {
        let all = mask(bits as u8) as u64;
        let mut aligned = (1..4).map(|zeros| all >> zeros << zeros);
        let mut lines = Vec::from_iter(aligned.find_map(|free| self.line(0, free, width)));
        lines.extend(self.halves(bits, width));
        lines.sort_by_key(|line| std::cmp::Reverse(line.flips.len()));
        (!lines.is_empty()).then_some(lines)
    }

    /// Halves the fields' values by their highest bit until each part is a line.
    fn halves(&mut self, bits: u32, width: u8) -> Vec<Linear> {
        let (all, mut lines) = (mask(bits as u8) as u64, Vec::new());
        let mut pending = std::collections::VecDeque::from([(0, all)]);
        for _ in 0..MOST_HALVES {
            let Some((base, free)) = pending.pop_front() else { break };
            match self.line(base, free, width) {
                Some(line) => lines.push(line),
                // What the condition seems to rule out altogether is not worth halving.
                None if [0, free / 2, free].iter().all(|n| self.at(base | n).is_none()) => {}
                None if free == 0 => {}
                None => pending.extend([(base, free / 2), (base | (free / 2 + 1), free / 2)]),
            }
        }
        lines
    }
}

impl Inverse {
    /// Inverts `values`, for the fields that satisfy `condition`. The program counter reads as
    /// zero, so a relative branch target becomes a distance.
    ///
    /// There is no inverse if the expressions read machine state. If they are both irregular and
    /// of more than 16 bits of fields, it misses some values, or there is none.
    pub fn new(graph: &Graph, values: &[ExprId], condition: Option<ExprId>) -> Option<Self> {
        let (graph, mut roots) = graph.extract(values.iter().copied().chain(condition));
        let condition = condition.and_then(|_| roots.pop());
        let mut fields = Vec::new();
        for node in &graph.nodes {
            match node.expr {
                Expr::Field(field) => fields.push((field, node.width)),
                Expr::Register(..) | Expr::Memory(_) | Expr::Param(_) => return None,
                _ => {}
            }
        }
        fields.sort_unstable();
        fields.dedup();
        let bits: u32 = fields.iter().map(|field| u32::from(field.1)).sum();
        let widths: Vec<u8> = roots.iter().map(|&root| graph[root].width).collect();
        if bits > 64 || widths.iter().any(|&width| width > 64) {
            return None;
        }
        let mut probe = Probe { graph, values: roots, condition, fields, scratch: Vec::new() };
        let single = if let [width] = widths[..] { Some(width) } else { None };
        let method = match single.and_then(|width| probe.lines(bits, width)) {
            Some(lines) => Method::Linear(lines),
            None if bits <= MOST_ENUMERATED_BITS => {
                match single.and_then(|it| probe.holed(bits, it)) {
                    Some(lines) => Method::Linear(lines),
                    None => probe.table(bits),
                }
            }
            None => Method::Linear(probe.partial_lines(bits, single?)?),
        };
        Some(Self { fields: probe.fields, widths, method })
    }

    /// The packed fields that give `values`, of which only the expressions' widths count.
    #[inline]
    pub fn solve(&self, values: &[u64]) -> Option<u64> {
        match &self.method {
            Method::Linear(lines) => lines
                .iter()
                .find_map(|line| Some(line.fields_for(line.position(values[0], self.widths[0])?))),
            Method::Table(rows) => {
                let wanted: SmallVec<[u64; 4]> =
                    values.iter().zip(&self.widths).map(|(v, &w)| v & mask(w) as u64).collect();
                let stride = wanted.len() + 1;
                let (mut low, mut high) = (0, rows.len() / stride);
                while low < high {
                    let middle = low.midpoint(high);
                    let row = &rows[middle * stride..][..stride];
                    match row[..wanted.len()].cmp(&wanted) {
                        std::cmp::Ordering::Less => low = middle + 1,
                        std::cmp::Ordering::Greater => high = middle,
                        std::cmp::Ordering::Equal => return Some(row[wanted.len()]),
                    }
                }
                None
            }
        }
    }

    /// Whether [`Inverse::solve`] finds fields for a single value. It is quicker.
    #[inline]
    pub fn admits(&self, value: u64) -> bool {
        match &self.method {
            Method::Linear(lines) => {
                lines.iter().any(|it| it.position(value, self.widths[0]).is_some())
            }
            Method::Table(_) => self.solve(&[value]).is_some(),
        }
    }

    /// Sets an instruction's fields from their packed form.
    pub fn store(&self, packed: u64, fields: &mut [u64]) {
        for (field, value) in unpack(&self.fields, packed) {
            fields[field.index()] = value;
        }
    }
}
