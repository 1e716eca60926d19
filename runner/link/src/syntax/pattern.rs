//! Matching a line against the syntax that the description prints.

use super::Syntax;
use super::expression::{self, Expression, Scope, is_word, split_run};
use ccgen_model::{ExprId, FileId, RADIX_PREFIXES, Text};

/// The most steps that one line may take against one pattern.
const MOST_STEPS: u32 = 2000;

/// What a line pays for departing from the printed form. Only the cheapest readings count.
const SYMBOL_COST: u32 = 1;
const OMISSION_COST: u32 = 4;

pub(super) enum Piece {
    Literal(String),
    Number(Number),
    Register { file: FileId, index: ExprId },
    Choice { condition: ExprId, arms: [Vec<Piece>; 2] },
}

pub(super) struct Number {
    value: ExprId,
    signed: bool,
    /// The radix of digits that no prefix announces.
    pub radix: u8,
    /// Whether `#` comes before it, which people often leave out.
    marked: bool,
}

/// What a line says of an expression.
#[derive(Clone, Debug)]
pub(crate) enum Claim {
    /// It has this value: a register's index, or a condition's truth.
    Exactly(u64),
    Operand(Operand),
}

#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub expression: Expression,
    pub signed: bool,
    /// The index of a relocation whose brackets are around it.
    pub brackets: Option<usize>,
}

pub(super) fn compile(text: &Text) -> Vec<Piece> {
    let mut pieces = Vec::new();
    append(text, &mut pieces);
    pieces
}

fn append(text: &Text, pieces: &mut Vec<Piece>) {
    match (text, pieces.last_mut()) {
        (Text::Literal(more), Some(Piece::Literal(literal))) => literal.push_str(more),
        (Text::Literal(literal), _) => pieces.push(Piece::Literal(literal.clone())),
        (Text::Sequence(parts), _) => parts.iter().for_each(|part| append(part, pieces)),
        (&Text::Register { file, index }, _) => pieces.push(Piece::Register { file, index }),
        (Text::Choice { condition, then, otherwise }, _) => {
            pieces.push(Piece::Choice {
                condition: *condition,
                arms: [compile(otherwise), compile(then)],
            });
        }
        (&Text::Number { value, signed, radix }, last) => {
            let mut number = Number { value, signed, radix, marked: false };
            if let Some(Piece::Literal(before)) = last {
                let prefix =
                    RADIX_PREFIXES.iter().find(|it| it.1 == radix && before.ends_with(it.0));
                if let Some(prefix) = prefix {
                    before.truncate(before.len() - prefix.0.len());
                    number.radix = 10;
                }
                number.marked = before.ends_with('#');
                before.truncate(before.len() - usize::from(number.marked));
            }
            pieces.push(Piece::Number(number));
        }
    }
}

/// Words of which every line that matches holds one, in lower case.
pub(super) fn keywords(pieces: &[Piece]) -> Option<Vec<String>> {
    pieces.iter().find_map(|piece| match piece {
        Piece::Literal(literal) => {
            let mut words = literal.split(|it| !is_word(it));
            let word = words.find(|word| word.contains(|it: char| it.is_ascii_alphabetic()))?;
            Some(vec![word.to_ascii_lowercase()])
        }
        Piece::Choice { arms, .. } => Some([keywords(&arms[0])?, keywords(&arms[1])?].concat()),
        Piece::Number(_) | Piece::Register { .. } => None,
    })
}

/// One way to write the pattern, for a message.
pub(super) fn outline(pieces: &[Piece]) -> String {
    let shown = pieces.iter().map(|piece| match piece {
        Piece::Literal(literal) => literal.clone(),
        Piece::Number(number) => format!("{}<number>", if number.marked { "#" } else { "" }),
        Piece::Register { .. } => "<register>".to_owned(),
        Piece::Choice { arms, .. } => outline(&arms[0]),
    });
    shown.collect()
}

/// A place in the line.
#[derive(Clone, Copy)]
struct Cursor<'t> {
    rest: &'t str,
    after_word: bool,
    /// Whether the pattern has a space here.
    spaced: bool,
    cost: u32,
}

impl<'t> Cursor<'t> {
    /// Skips space, which must divide two words exactly where the pattern divides them.
    fn skip_space(self) -> Option<Self> {
        let rest = self.rest.trim_start();
        let between_words = self.after_word && rest.starts_with(is_word);
        let has_space = rest.len() < self.rest.len();
        (!between_words || has_space == self.spaced).then_some(Self { rest, ..self })
    }

    fn literal(mut self, mut literal: &str) -> Option<Self> {
        while let Some(wanted) = literal.chars().next() {
            if let Some((value, after)) =
                fraction(literal).filter(|_| !self.after_word || self.spaced)
            {
                let at = self.skip_space()?;
                (self, literal) =
                    (at.advance(fraction(at.rest).filter(|it| it.0 == value)?.1, 0), after);
                continue;
            }
            literal = &literal[wanted.len_utf8()..];
            if wanted.is_whitespace() {
                self.spaced = true;
                continue;
            }
            if wanted == '#' && !self.rest.trim_start().starts_with('#') {
                (self.spaced, self.cost) = (true, self.cost + OMISSION_COST);
                continue;
            }
            let mut characters = self.skip_space()?.rest.chars();
            characters.next().filter(|found| found.eq_ignore_ascii_case(&wanted))?;
            self = Self {
                rest: characters.as_str(),
                after_word: is_word(wanted),
                spaced: false,
                ..self
            };
        }
        Some(self)
    }

    fn advance(self, rest: &'t str, cost: u32) -> Self {
        let after_word = self.rest[..self.rest.len() - rest.len()].ends_with(is_word);
        Self { rest, after_word, spaced: false, cost: self.cost + cost }
    }
}

/// The number with a point that starts `text`, and what follows it. Such a number has many spellings.
fn fraction(text: &str) -> Option<(f64, &str)> {
    let (whole, rest) = split_run(text, |it| it.is_ascii_digit());
    let (_, rest) =
        split_run(rest.strip_prefix('.').filter(|_| !whole.is_empty())?, |it| it.is_ascii_digit());
    let exponent =
        rest.strip_prefix(['e', 'E']).map(|it| it.strip_prefix(['+', '-']).unwrap_or(it));
    let rest = exponent.map_or(rest, |digits| split_run(digits, |it| it.is_ascii_digit()).1);
    let value = text[..text.len() - rest.len()].parse().ok()?;
    (!rest.starts_with(is_word)).then_some((value, rest))
}

/// The pattern with a label in place of its closing `[pc, #n]`: brackets with a number and no register.
pub(super) fn with_label(text: &Text) -> Option<Vec<Piece>> {
    let mut pieces = compile(text);
    let [.., Piece::Literal(open), Piece::Number(number), Piece::Literal(close)] = &mut pieces[..]
    else {
        return None;
    };
    open.truncate(open.rfind(['[', '(']).filter(|_| ["]", ")"].contains(&close.trim()))?);
    number.marked = false;
    pieces.pop();
    Some(pieces)
}

/// The pieces that follow those of a choice's arm.
struct Then<'a>(&'a [Piece], Option<&'a Then<'a>>);

pub(super) type Claims = Vec<(ExprId, Claim)>;

pub(super) struct Matcher<'a> {
    syntax: &'a Syntax<'a>,
    scope: &'a mut dyn Scope,
    claims: Claims,
    steps: u32,
    found: Vec<(u32, Claims)>,
}

impl<'a> Matcher<'a> {
    /// Every way in which `line` matches, with its cost.
    pub fn run(
        syntax: &'a Syntax,
        scope: &'a mut dyn Scope,
        pieces: &[Piece],
        line: &str,
    ) -> Vec<(u32, Claims)> {
        let mut matcher = Self { syntax, scope, claims: Vec::new(), steps: 0, found: Vec::new() };
        matcher.go(pieces, None, Cursor { rest: line, after_word: false, spaced: false, cost: 0 });
        matcher.found
    }

    fn go(&mut self, pieces: &[Piece], then: Option<&Then>, at: Cursor) {
        self.steps += 1;
        if self.steps > MOST_STEPS {
            return;
        }
        let Some((piece, later)) = pieces.split_first() else {
            match then {
                Some(then) => self.go(then.0, then.1, at),
                None if at.rest.trim_start().is_empty() => {
                    self.found.push((at.cost, self.claims.clone()))
                }
                None => {}
            }
            return;
        };
        let claiming =
            |this: &mut Self, claim, pieces: &[Piece], then: Option<&Then>, at: Cursor| {
                this.claims.push(claim);
                this.go(pieces, then, at);
                this.claims.pop();
            };
        match piece {
            Piece::Literal(literal) => {
                at.literal(literal).into_iter().for_each(|at| self.go(later, then, at))
            }
            Piece::Choice { condition, arms } => {
                for (truth, arm) in [(1, &arms[1]), (0, &arms[0])] {
                    claiming(
                        self,
                        (*condition, Claim::Exactly(truth)),
                        arm,
                        Some(&Then(later, then)),
                        at,
                    );
                }
            }
            &Piece::Register { file, index } => {
                let Some(at) = at.skip_space() else { return };
                for (number, rest) in self.syntax.registers_starting(file, at.rest) {
                    claiming(
                        self,
                        (index, Claim::Exactly(number)),
                        later,
                        then,
                        at.advance(rest, 0),
                    );
                }
            }
            Piece::Number(number) => {
                let mut readings: Vec<_> = self.number(number, at).into_iter().collect();
                if matches!(later.first(), Some(Piece::Literal(next)) if next.starts_with(['(', '[']))
                {
                    readings.push((
                        Expression::Number(0),
                        None,
                        Cursor { cost: at.cost + OMISSION_COST, ..at },
                    ));
                }
                for (expression, brackets, at) in readings {
                    let operand = Operand { expression, signed: number.signed, brackets };
                    claiming(self, (number.value, Claim::Operand(operand)), later, then, at);
                }
            }
        }
    }

    fn number<'t>(
        &mut self,
        number: &Number,
        at: Cursor<'t>,
    ) -> Option<(Expression, Option<usize>, Cursor<'t>)> {
        let at = if number.marked { at.literal("#")? } else { at }.skip_space()?;
        let is_part_of_word = at.after_word && !at.spaced;
        if is_part_of_word || number.radix != 10 {
            let sign = usize::from(number.signed && at.rest.starts_with('-'));
            let (digits, rest) = split_run(&at.rest[sign..], |it| it.is_digit(number.radix.into()));
            let value = i128::from_str_radix(&at.rest[..sign + digits.len()], number.radix.into());
            if is_part_of_word || value.is_ok() && !rest.starts_with(is_word) {
                return Some((Expression::Number(value.ok()?), None, at.advance(rest, 0)));
            }
        }
        let syntax = self.syntax;
        let mut expression =
            |text| expression::parse(text, self.scope, &|name| syntax.is_register(name));
        for &index in &syntax.bracket_order {
            let (before, after) = &syntax.brackets[index];
            let open = Cursor { after_word: false, ..at }.literal(before);
            if (!before.is_empty() || !after.is_empty())
                && let Some(open) = open
                && let Some((inner, rest)) = expression(open.rest)
                && let Some(end) = open.advance(rest, 0).literal(after)
            {
                return Some((inner, Some(index), end));
            }
        }
        let (value, rest) = expression(at.rest)?;
        let cost = if value.constant().is_some() { 0 } else { SYMBOL_COST };
        Some((value, None, at.advance(rest, cost)))
    }
}
