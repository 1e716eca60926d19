//! A machine's tables and its description, most of whose types have no public name.

use crate::ccgen_backend::Machine;
use crate::ccgen_backend::rules::Ty;
use crate::read;

#[test]
fn the_fields_of_a_machine() {
    let backend = ccgen_isa_sample::backend();
    let Machine {
        isa,
        word,
        narrow,
        banks,
        address_bank,
        float_bank,
        classes,
        forms,
        immediates,
        convention,
        coverage,
        glue,
    } = Machine::clone(backend.machine());
    assert_eq!((&isa, word, narrow), (backend.isa(), Ty::I32, Default::default()));
    assert_eq!((&*banks[address_bank.index()].name, float_bank.0), ("Gpr", 1));
    read!(banks[0] => name file ty allocatable);
    read!(classes[0] => bank encodings);
    read!(forms[0] => name instruction fields inputs outputs yields writes_flags loads stores inverse);
    read!(forms[0].outputs[0] => register tied early);
    read!(forms[0].outputs[0].register => class field);
    read!(convention => stack_pointer stack_alignment frame_pointer link arguments results wide);
    read!(convention => struct_return callee_saved saved_by_call);
    read!(coverage => shapes inserts absolute);
    read!(coverage.shapes[0] => op ty operand_ty on right bank cost inexact_float);
    read!(glue => copies jumps calls jump_register call_register ret read_link write_link address);
    read!(glue => relative_address label_address trap nop);
    read!(glue.copies[0] => from to ty code);
    read!(glue.ret[0] => form inputs);

    read!(immediates[0] => name encoder);
    let encoder = &immediates[0].encoder;
    read!(encoder => fields widths method);
    assert!(encoder.admits(0x7fff) && !encoder.admits(0x8000));
    let mut fields = [0; 3];
    encoder.store(encoder.solve(&[0xffff_ffff]).unwrap(), &mut fields);
    assert_eq!(fields[encoder.fields[0].0.index()], 0xffff);
}

#[test]
fn the_fields_of_a_description() {
    let backend = ccgen_isa_sample::backend();
    let isa = backend.isa();
    read!(isa => name origin address_width big_endian files instructions pseudos relocations abi);
    read!(isa.origin => file line column);
    read!(isa.files[0] => name width names dwarf_base);
    read!(isa.pipeline => slots bundle_field);
    read!(isa.platform => triple elf_machine elf_flags elf_absolute_32 elf_absolute_64);
    read!(isa.platform => elf_relative_32 cranelift_relocations comment code_memory data_memory);
    read!(isa.platform => scratch_memory call_depth access_alignment);

    let abi = isa.abi.as_ref().unwrap();
    read!(abi => name origin stack_pointer frame_pointer return_address reserved arguments results);
    read!(abi => callee_saved caller_saved stack_alignment struct_return call ret absolute_address);
    read!(abi => local_address global_address constant_sequences adjustment_sequences);
    read!(abi.wide => even backfill packed);

    let first = &isa.instructions[0];
    read!(first => name origin format bytes fixed_mask fixed_bits fields graph access_functions);
    read!(first => effects selected_when undefined_when assembly);
    read!(first.timing => result_delay branch_delay slot cycles);
    read!(first.traits => trap fence atomic inexact_float assigned_encoding alignment elf_relocation);
    read!(first.fields[0] => name pieces);
    read!(first.effects[0] => guard action);
    read!(first.graph.nodes[0] => expr width);
    read!(isa.pseudos[0] => name origin parameters graph body assembly);
    read!(isa.pseudos[0].parameters[0] => name width signed);
    read!(isa.pseudos[0].body[0] => instruction arguments);
    read!(isa.relocations[0] => name kind graph value elf syntax);
}

#[test]
fn the_methods_of_a_description() {
    let backend = ccgen_isa_sample::backend();
    let (isa, id) = (backend.isa(), backend.machine().forms[0].instruction);
    let (addu, mut bytes) = (&isa[id], Vec::new());
    assert_eq!(isa.print(id, &[1, 2, 3], 0), "addu R3, R1, R2");
    addu.encode(&[1, 2, 3], true, &mut bytes);
    let word = addu.read_word(&bytes, true).unwrap();
    assert_eq!((word, addu.word(&[1, 2, 3])), (0x0022_1821, word));
    assert!(addu.is_selected(&addu.fields_of(word)));
    let rs = &addu.fields[0];
    assert_eq!((rs.width(), rs.extract(word), rs.place(1)), (5, 1, 1 << 21));
    let mut parts = 0;
    addu.assembly.visit(&mut |_| parts += 1);
    assert!(parts > 5);

    let (high, graph) = (&isa.relocations[0], &isa.relocations[0].graph);
    assert_eq!(high.brackets(), ("%hi(".into(), ")".into()));
    let (mut part, roots) = graph.extract([high.value]);
    assert_eq!(part.nodes.len(), graph.reachable([high.value]).len());
    let top = part[roots[0]];
    let operand = top.expr.operands().next().unwrap();
    let copy = part.push(top.expr.map(|id| id), top.width);
    assert!(part.reads(copy, part[operand].expr) && part.fields_read(copy) == 0);
    assert!(part.dependents(|expr| expr == part[operand].expr)[copy.index()]);

    let address = isa.pseudos.iter().find(|it| it.name == "LoadAddress").unwrap();
    let mut arguments = address.body[0].arguments.iter();
    let field = arguments.find(|it| address.graph.relocation_in(it.1).is_some()).unwrap().0;
    assert_eq!(isa[address.body[0].instruction].bits_read(field), 0xffff);
}
