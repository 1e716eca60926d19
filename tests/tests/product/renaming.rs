//! Nothing in the code depends on what a description calls things.

use ccgen_backend::Options;
use ccgen_backend::helpers::Helper;
use ccgen_model::{Isa, Text};
use ccgen_tests::random_clif::programs;
use ccgen_tests::targets::{model, pointer_type};
use std::collections::BTreeSet;

/// Calls `change` on the name of every instruction, format, field, register and relocation.
fn each_name(isa: &mut Isa, mut change: impl FnMut(&mut String)) {
    for instruction in &mut isa.instructions {
        change(&mut instruction.name);
        change(&mut instruction.format);
        instruction.fields.iter_mut().for_each(|field| change(&mut field.name));
        instruction.access_functions.iter_mut().for_each(|function| change(&mut function.0));
    }
    for file in &mut isa.files {
        change(&mut file.name);
        file.names.iter_mut().flatten().for_each(&mut change);
    }
    isa.pseudos.iter_mut().for_each(|pseudo| change(&mut pseudo.name));
    isa.pipeline.bundle_field.iter_mut().for_each(&mut change);
    for relocation in &mut isa.relocations {
        change(&mut relocation.name);
        relocation.elf.iter_mut().flat_map(|number| &mut number.0).for_each(&mut change);
    }
}

/// Mirrors the alphabet, which also reverses the order of names.
fn disguise(name: &str) -> String {
    let mirror = |letter: char| match letter {
        'a'..='z' => char::from(b'z' - (letter as u8 - b'a')),
        'A'..='Z' => char::from(b'Z' - (letter as u8 - b'A')),
        other => other,
    };
    std::iter::once('Q').chain(name.chars().map(mirror)).collect()
}

fn disguise_text(text: &mut Text) {
    match text {
        Text::Literal(literal) => *literal = disguise(literal),
        Text::Sequence(parts) => parts.iter_mut().for_each(disguise_text),
        Text::Choice { then, otherwise, .. } => {
            [then, otherwise].into_iter().for_each(|arm| disguise_text(arm))
        }
        Text::Number { .. } | Text::Register { .. } => {}
    }
}

fn code(isa: Isa, target: &str) -> Vec<Vec<u8>> {
    let backend = ccgen_emit::load(isa, None).unwrap().backend;
    let pointer = pointer_type(target);
    let text: String = programs(0, 8).iter().map(|program| program.clif(pointer)).collect();
    let helpers =
        Helper::all().into_iter().step_by(6).map(|helper| helper.build_on(backend.tables().word));
    let functions = cranelift_reader::parse_functions(&text).unwrap().into_iter().chain(helpers);
    functions
        .map(|function| backend.compile(&function, &Options::default()).unwrap().bytes)
        .collect()
}

#[test]
fn a_renamed_model_gives_the_same_code() {
    for target in ccgen_tests::TARGETS {
        let mut renamed = model(target);
        each_name(&mut renamed, |name| *name = disguise(name));
        renamed.instructions.iter_mut().for_each(|it| disguise_text(&mut it.assembly));
        assert!(code(renamed, target) == code(model(target), target), "{target}");
    }
}

#[test]
fn a_renamed_description_gives_the_same_code() {
    for target in ["rv32im", "rv64im"] {
        // The last words are the stems of names that are pasted together.
        let mut names = BTreeSet::from(["a", "s", "t", "x"].map(String::from));
        each_name(&mut model(target), |name| _ = names.insert(name.clone()));
        let rename = |text: &str| {
            let is_word = |c: char| c.is_alphanumeric() || c == '_';
            let letters: Vec<char> = text.chars().collect();
            let words = letters.chunk_by(|&a, &b| is_word(a) && is_word(b)).map(String::from_iter);
            let renamed: String = words
                .map(|word| if names.contains(&word) { disguise(&word) } else { word })
                .collect();
            renamed.replace(&format!("[{} :", disguise("zero")), "[zero :")
        };
        let files = ccgen_isa_specs::find(target).unwrap().files;
        let texts: Vec<String> = files.iter().map(|file| rename(file.text)).collect();
        let files: Vec<_> =
            files.iter().zip(&texts).map(|(file, text)| (file.name, text.as_str())).collect();
        let mut renamed = ccgen_vadl::load_files(files[0].0, &files, None)
            .unwrap_or_else(|error| panic!("{error}"))
            .isa;
        each_name(&mut renamed, |name| assert!(name.starts_with('Q'), "{name} was not renamed"));
        assert!(code(renamed, target) == code(model(target), target), "{target}");
    }
}
