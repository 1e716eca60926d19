//! Other ways to write a line than the one that its description prints.

use super::Syntax;
use super::expression::{is_word, split_run};

impl Syntax<'_> {
    /// The lines to try if `line` has no reading: with its ranges of registers written out, or with
    /// one word replaced by its synonym. Only one is, since another may be a symbol.
    pub(super) fn respellings<'s>(&'s self, line: &'s str) -> impl Iterator<Item = String> + 's {
        let starts =
            line.char_indices().filter(|it| is_word(it.1) && !line[..it.0].ends_with(is_word));
        let replaced = starts.flat_map(move |(start, _)| {
            let (word, rest) = split_run(&line[start..], is_word);
            let synonyms = self.format.description().platform.synonyms.iter();
            let printed = synonyms.filter(move |it| it.0.eq_ignore_ascii_case(word));
            printed.map(move |it| format!("{}{}{rest}", &line[..start], it.1))
        });
        std::iter::once_with(|| self.without_ranges(line)).flatten().chain(replaced)
    }

    /// `{r4, r5, r6, lr}` for `{r4-r6, lr}`.
    fn without_ranges(&self, line: &str) -> Option<String> {
        let (before, rest) = line.split_once('{')?;
        let (list, after) = rest.split_once('}').filter(|it| it.0.contains('-'))?;
        let items = list.split(',').map(|item| {
            let Some((first, last)) = item.split_once('-') else { return Some(item.to_owned()) };
            let (first, last) = (first.trim(), last.trim());
            Some(self.named_range(first, last).or_else(|| numbered_range(first, last))?.join(", "))
        });
        Some(format!("{before}{{{}}}{after}", items.collect::<Option<Vec<_>>>()?.join(",")))
    }

    fn named_range(&self, first: &str, last: &str) -> Option<Vec<String>> {
        let register = |name: &str| self.registers.get(&name.to_ascii_lowercase())?.first();
        let (&(file, first), &(other, last)) = (register(first)?, register(last)?);
        let names = self.format.description()[file].names.get(first as usize..=last as usize)?;
        (file == other).then(|| names.iter().map(|it| it[0].clone()).collect())
    }
}

/// The words from `first` to `last`, which differ only in their first number, as `v0.4s` and `v2.4s` do.
fn numbered_range(first: &str, last: &str) -> Option<Vec<String>> {
    let [(prefix, first, suffix), other] = [first, last].map(|word| {
        let (prefix, rest) = split_run(word, |it| !it.is_ascii_digit());
        let (digits, suffix) = split_run(rest, |it| it.is_ascii_digit());
        (prefix, digits.parse::<u8>().ok(), suffix)
    });
    let numbers = first?..=other.1.filter(|_| (prefix, suffix) == (other.0, other.2))?;
    Some(numbers.map(|number| format!("{prefix}{number}{suffix}")).collect())
}
