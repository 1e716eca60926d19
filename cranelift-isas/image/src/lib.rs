//! The *image* of a machine's tables: their JSON, with the parsing done when the crate is built.
//!
//! A generated crate keeps its tables as JSON, for people and for diffs. Its build script packs
//! that, and the back end unpacks the image several times as fast as it could parse the text. Packing
//! knows no schema, so a build script need not compile the tables' types. An image is never stored,
//! and only the version of this crate that packed it reads it.
//!
//! An image has four parts, each after its length: the text of all strings, where each of them
//! ends, the *shapes*, and the value. A shape is the list of an object's keys, so that an object
//! holds only its shape's number and its members' values. A value starts with a [`Tag`].

mod pack;
mod unpack;

pub use pack::pack;
pub use unpack::unpack;

/// The first byte of a value. Any byte below these is a number by itself.
struct Tag;

impl Tag {
    const NULL: u8 = 246;
    const FALSE: u8 = 247;
    const TRUE: u8 = 248;
    /// The bytes of a number of this type follow, lowest first.
    const U32: u8 = 249;
    const U64: u8 = 250;
    const I64: u8 = 251;
    const F64: u8 = 252;
    /// A `u32` follows: the number of a string, of the elements that follow, or of a shape.
    const STRING: u8 = 253;
    const ARRAY: u8 = 254;
    const OBJECT: u8 = 255;
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde::Deserialize;

    #[derive(Debug, PartialEq, Deserialize)]
    enum Operand {
        Flags,
        Constant(u128),
        Pair(u8, i64),
        Named { name: String },
    }

    #[derive(Debug, PartialEq, Deserialize)]
    struct Row {
        operands: Vec<Operand>,
        #[serde(default)]
        cycles: Option<u32>,
        is_early: bool,
    }

    #[test]
    fn an_image_reads_as_its_json_does() {
        let json = r#"[
            {"operands": ["Flags", {"Constant": 18446744073709551615}], "cycles": 245, "is_early": true},
            {"operands": [{"Pair": [246, -1]}, {"Named": {"name": "é\n"}}], "is_early": false},
            {"is_early": false, "later": [{"x": 0.5}], "cycles": null, "operands": []},
            {"operands": [{"Constant": 4294967296}], "cycles": 4294967295, "is_early": true}
        ]"#;
        let expected: Vec<Row> = serde_json::from_str(json).unwrap();
        assert_eq!(unpack(&pack(json).unwrap()), Ok(expected));
    }

    #[test]
    fn a_number_of_over_64_bits_is_a_string_of_digits() {
        let image = pack(&format!(r#"{{"Constant": "{}"}}"#, u128::MAX)).unwrap();
        assert_eq!(unpack(&image), Ok(Operand::Constant(u128::MAX)));
    }

    #[test]
    fn an_image_that_does_not_fit_is_an_error() {
        let image = pack(r#"{"operands": [{"Pair": [1, 2, 3]}], "is_early": true}"#).unwrap();
        assert!(unpack::<Row>(&image).is_err());
        let image = pack(r#"{"operands": ["Flags"], "is_early": true}"#).unwrap();
        assert!((0..image.len()).all(|length| unpack::<Row>(&image[..length]).is_err()));
    }
}
