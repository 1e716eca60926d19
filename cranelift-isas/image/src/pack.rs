//! From JSON to an image.

use crate::Tag;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use std::collections::HashMap;

#[derive(Default)]
struct Packer {
    text: Vec<u8>,
    ends: Vec<u8>,
    /// For each shape, the number of its keys and then the number of each.
    shapes: Vec<u8>,
    value: Vec<u8>,
    string_numbers: HashMap<String, u32>,
    shape_numbers: HashMap<Vec<u32>, u32>,
}

/// The image of a JSON text, in which an integer of over 64 bits must be a string of its digits.
pub fn pack(json: &str) -> Result<Vec<u8>, String> {
    let (mut packer, mut source) = (Packer::default(), serde_json::Deserializer::from_str(json));
    packer.deserialize(&mut source).and_then(|()| source.end()).map_err(|it| it.to_string())?;
    let mut image = Vec::new();
    for part in [packer.text, packer.ends, packer.shapes, packer.value] {
        image.extend(u32::try_from(part.len()).map_err(|it| it.to_string())?.to_le_bytes());
        image.extend_from_slice(&part);
    }
    Ok(image)
}

impl Packer {
    fn put<E>(&mut self, tag: u8, bytes: &[u8]) -> Result<(), E> {
        self.value.push(tag);
        self.value.extend_from_slice(bytes);
        Ok(())
    }

    /// Starts an array or an object, and gives the place of its number, which is known only at its end.
    fn open(&mut self, tag: u8) -> std::ops::Range<usize> {
        self.value.extend([tag, 0, 0, 0, 0]);
        self.value.len() - 4..self.value.len()
    }

    fn string(&mut self, string: &str) -> u32 {
        self.string_numbers.get(string).copied().unwrap_or_else(|| {
            let number = self.string_numbers.len() as u32;
            self.text.extend(string.bytes());
            self.ends.extend((self.text.len() as u32).to_le_bytes());
            self.string_numbers.insert(string.into(), number);
            number
        })
    }

    fn shape(&mut self, keys: Vec<u32>) -> u32 {
        let next = self.shape_numbers.len() as u32;
        *self.shape_numbers.entry(keys).or_insert_with_key(|keys| {
            self.shapes.extend((keys.len() as u32).to_le_bytes());
            self.shapes.extend(keys.iter().flat_map(|key| key.to_le_bytes()));
            next
        })
    }
}

impl<'de> DeserializeSeed<'de> for &mut Packer {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<(), D::Error> {
        source.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Packer {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.put(Tag::NULL, &[])
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.put(if value { Tag::TRUE } else { Tag::FALSE }, &[])
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        match u32::try_from(value) {
            Ok(small) if small < Tag::NULL.into() => self.put(small as u8, &[]),
            Ok(word) => self.put(Tag::U32, &word.to_le_bytes()),
            Err(_) => self.put(Tag::U64, &value.to_le_bytes()),
        }
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.put(Tag::I64, &value.to_le_bytes())
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.put(Tag::F64, &value.to_le_bytes())
    }

    fn visit_str<E>(self, value: &str) -> Result<(), E> {
        let number = self.string(value);
        self.put(Tag::STRING, &number.to_le_bytes())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        let (place, mut count) = (self.open(Tag::ARRAY), 0u32);
        while elements.next_element_seed(&mut *self)?.is_some() {
            count += 1;
        }
        self.value[place].copy_from_slice(&count.to_le_bytes());
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let (place, mut keys) = (self.open(Tag::OBJECT), Vec::new());
        while let Some(key) = members.next_key::<&str>()? {
            keys.push(self.string(key));
            members.next_value_seed(&mut *self)?;
        }
        let shape = self.shape(keys);
        self.value[place].copy_from_slice(&shape.to_le_bytes());
        Ok(())
    }
}
