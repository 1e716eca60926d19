//! A profile as a page.

use super::{COSTS, NO_LINES, figures, instruction_text, loop_name, short};
use crate::input::Input;
use crate::messages::percentage;
use crate::page::{Cell, Page, Text, grouped};
use ccgen_debug::profile::{Cost, Costed, Loop, Profile, Source};
use std::collections::HashMap;
use std::path::Path;

const MOST_ROWS: usize = 25;
const MOST_ANNOTATED_LOOPS: usize = 8;
const MOST_LOOP_INSTRUCTIONS: usize = 400;
/// The flame graph leaves out a call that is deeper than this, or has less than one part in so many.
const MOST_FLAME_DEPTH: usize = 100;
const FLAME_PARTS: u64 = 1000;

/// A module names its sources itself, so only files that look like sources are quoted.
const SOURCE_EXTENSIONS: &str = "c h cc cpp cxx hh hpp inc rs go zig s";

/// The lines of the source files that have been asked for, as far as they can be read.
#[derive(Default)]
struct Sources(HashMap<String, Vec<String>>);

impl Sources {
    fn line(&mut self, source: &Source) -> &str {
        let lines = self.0.entry(source.file.clone()).or_insert_with(|| {
            let path = Path::new(&source.file);
            let is_source = |it: &std::ffi::OsStr| {
                SOURCE_EXTENSIONS.split(' ').any(|known| it.eq_ignore_ascii_case(known))
            };
            let file = (path.extension().is_some_and(is_source) && path.is_file())
                .then(|| Input::read(path)?.text());
            let text = file.and_then(Result::ok).unwrap_or_default();
            text.lines().map(|line| format!("{:.160}", line.trim())).collect()
        });
        lines.get((source.line as usize).wrapping_sub(1)).map_or("", String::as_str)
    }
}

pub fn write(title: &str, profile: &Profile) -> String {
    let (mut page, mut sources, total) = (Page::new(title), Sources::default(), profile.total);
    let with_share = |part| format!("{} ({})", grouped(part), percentage(part, total.cycles));
    page.markup("<dl>");
    for (name, value) in [
        ("cycles", grouped(total.cycles)),
        ("instructions", grouped(total.instructions)),
        ("stalls", with_share(total.stall_cycles)),
        ("branch penalties", with_share(total.branch_penalty_cycles)),
    ] {
        page.markup(format_args!("<div><dt>{name}<dd>{value}</div>"));
    }
    page.markup("</dl>\n");

    page.section(
        "Flame graph",
        "Each function is as wide as its cycles, with those that it calls below it.",
    );
    let mut callees = HashMap::<Option<usize>, Vec<usize>>::new();
    let wide =
        profile.calls.iter().enumerate().filter(|it| it.1.cycles > total.cycles / FLAME_PARTS);
    wide.for_each(|(at, call)| callees.entry(call.caller).or_default().push(at));
    callees
        .values_mut()
        .for_each(|it| it.sort_by_key(|&at| std::cmp::Reverse(profile.calls[at].cycles)));
    page.markup("<div class=flame>");
    flames(&mut page, profile, &callees, None, 0);
    page.markup("</div>\n");

    if !profile.loops.is_empty() {
        page.section(
            "Hot loops",
            "The innermost loops with the most cycles, and each instruction that ran in them.",
        );
        let innermost = profile.loops.iter().filter(|it| it.what.is_innermost);
        for (rank, it) in innermost.take(MOST_ANNOTATED_LOOPS).enumerate() {
            annotated(&mut page, profile, it, rank < 2, &mut sources);
        }
        page.section(
            "All loops",
            "With the loops inside them, and without the functions that they call.",
        );
        let cells = |it: &Loop| vec![Cell::Number(it.iterations), Cell::Code(loop_name(it))];
        ranking(&mut page, &["iterations", "loop"], &profile.loops, total, cells);
    }

    page.section("Functions", "Without the functions that they call.");
    ranking(&mut page, &["function"], &profile.functions, total, |it| {
        vec![Cell::Code(it.name.clone())]
    });

    page.section(
        "Source lines",
        if profile.lines.is_empty() { NO_LINES } else { "Inlined code counts for its own lines." },
    );
    let cells = |it: &Source| vec![Cell::Code(short(it)), Cell::Code(sources.line(it).into())];
    ranking(&mut page, &["line", "source"], &profile.lines, total, cells);

    page.section("Instruction mix", "By their names in the description.");
    ranking(&mut page, &["instruction"], &profile.mix, total, |it| {
        vec![Cell::Code(it.name.clone())]
    });
    page.finish()
}

fn costs(cost: Cost, whole: Cost) -> impl Iterator<Item = Cell> {
    [Cell::share(cost.cycles, whole.cycles)].into_iter().chain(figures(cost).map(Cell::Number))
}

/// A table of the first rows of a ranking, and a line for the rest.
fn ranking<T>(
    page: &mut Page,
    headings: &[&str],
    all: &[Costed<T>],
    total: Cost,
    mut cells: impl FnMut(&T) -> Vec<Cell>,
) {
    let rows =
        all.iter().take(MOST_ROWS).map(|it| costs(it.cost, total).chain(cells(&it.what)).collect());
    let rest = (all.len() > MOST_ROWS)
        .then(|| vec![Cell::Code(format!("and {} more", all.len() - MOST_ROWS))]);
    if !all.is_empty() {
        page.table(&[&COSTS, headings].concat(), rows.chain(rest));
    }
}

fn flames(
    page: &mut Page,
    profile: &Profile,
    callees: &HashMap<Option<usize>, Vec<usize>>,
    caller: Option<usize>,
    depth: usize,
) {
    let whole = caller.map_or(profile.total.cycles, |at| profile.calls[at].cycles);
    for &at in callees.get(&caller).into_iter().flatten().filter(|_| depth < MOST_FLAME_DEPTH) {
        let (name, cycles) = (&profile.calls[at].function, profile.calls[at].cycles);
        // Rounding up could make a row wrap.
        let width = (1e4 * cycles as f64 / whole as f64).floor() / 100.0;
        let hue =
            8 + name.bytes().fold(0u32, |hash, it| hash.wrapping_mul(31).wrapping_add(it.into()))
                % 42;
        let (name, share, cycles) =
            (Text(name), percentage(cycles, profile.total.cycles), grouped(cycles));
        page.markup(format_args!(
            "<div style='width:{width}%'><span style='background:hsl({hue} 90% 74%)' title='{name}: {cycles} cycles, {share}'>{name}</span>"
        ));
        flames(page, profile, callees, Some(at), depth + 1);
        page.markup("</div>");
    }
}

fn annotated(
    page: &mut Page,
    profile: &Profile,
    Costed { what, cost }: &Costed<Loop>,
    is_open: bool,
    sources: &mut Sources,
) {
    page.markup(format_args!(
        "<details{}><summary><code>{}</code>: {} of all cycles, in {} iterations of {:.1} cycles</summary>\n",
        if is_open { " open" } else { "" },
        Text(&loop_name(what)),
        percentage(cost.cycles, profile.total.cycles),
        grouped(what.iterations),
        cost.cycles as f64 / what.iterations as f64,
    ));
    let (mut rows, mut last) = (Vec::new(), None);
    for it in what.body.iter().take(MOST_LOOP_INSTRUCTIONS).map(|&at| &profile.addresses[at]) {
        if let Some(source) = it.what.source.as_ref().filter(|&it| last.replace(it) != Some(it)) {
            rows.push(vec![Cell::Code(format!("{}  {}", short(source), sources.line(source)))]);
        }
        let text = format!("{:x}  {}", it.what.address, instruction_text(&it.what));
        rows.push([Cell::Code(text)].into_iter().chain(costs(it.cost, *cost)).collect());
    }
    let rest = what.body.len().checked_sub(MOST_LOOP_INSTRUCTIONS + 1);
    rows.extend(rest.map(|rest| vec![Cell::Code(format!("and {} more", rest + 1))]));
    page.table(
        &["instruction", "share of the loop", "cycles", "stalls", "branch penalties", "executed"],
        rows,
    );
    page.markup("</details>\n");
}
