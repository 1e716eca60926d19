//! From an image to the values that its JSON stands for.

use crate::Tag;
use serde::Deserialize;
use serde::de::value::{BorrowedStrDeserializer, Error, MapAccessDeserializer};
use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use std::cell::Cell;

struct Shape<'de> {
    keys: Vec<&'de str>,
    /// The last list of a struct's fields that was found to be just these keys.
    fields: Cell<&'static [&'static str]>,
}

struct Reader<'a, 'de> {
    rest: &'de [u8],
    strings: &'a [&'de str],
    shapes: &'a [Shape<'de>],
}

/// The elements of an array, or the values of an object whose keys need not be looked at.
struct Elements<'r, 'a, 'de> {
    reader: &'r mut Reader<'a, 'de>,
    left: usize,
}

struct Members<'r, 'a, 'de> {
    reader: &'r mut Reader<'a, 'de>,
    keys: std::slice::Iter<'a, &'de str>,
}

#[cold]
fn damaged() -> Error {
    Error::custom("the image is damaged, or does not fit its type")
}

/// The value whose JSON [`pack`](crate::pack) made an image of.
pub fn unpack<'de, T: Deserialize<'de>>(image: &'de [u8]) -> Result<T, String> {
    let read = || {
        let [text, ends, shapes, value] = parts(image)?;
        let strings = read_strings(text, ends).ok_or_else(damaged)?;
        let shapes = read_shapes(shapes, &strings).ok_or_else(damaged)?;
        T::deserialize(&mut Reader { rest: value, strings: &strings, shapes: &shapes })
    };
    read().map_err(|error| error.to_string())
}

fn parts(mut image: &[u8]) -> Result<[&[u8]; 4], Error> {
    let mut parts = [image; 4];
    for part in &mut parts {
        let (length, rest) = image.split_first_chunk().ok_or_else(damaged)?;
        let length = u32::from_le_bytes(*length) as usize;
        (*part, image) = rest.split_at_checked(length).ok_or_else(damaged)?;
    }
    Ok(parts)
}

fn numbers(bytes: &[u8]) -> impl Iterator<Item = usize> {
    bytes.as_chunks().0.iter().map(|&number| u32::from_le_bytes(number) as usize)
}

fn read_strings<'de>(text: &'de [u8], ends: &[u8]) -> Option<Vec<&'de str>> {
    let (text, mut start) = (str::from_utf8(text).ok()?, 0);
    numbers(ends).map(|end| text.get(std::mem::replace(&mut start, end)..end)).collect()
}

fn read_shapes<'de>(bytes: &[u8], strings: &[&'de str]) -> Option<Vec<Shape<'de>>> {
    let (mut numbers, mut shapes) = (numbers(bytes), Vec::new());
    while let Some(count) = numbers.next() {
        let keys = numbers.by_ref().take(count).map(|key| strings.get(key).copied());
        shapes.push(Shape { keys: keys.collect::<Option<_>>()?, fields: Cell::new(&[]) });
    }
    Some(shapes)
}

impl<'a, 'de> Reader<'a, 'de> {
    #[inline]
    fn take<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let bytes;
        (bytes, self.rest) = self.rest.split_first_chunk().ok_or_else(damaged)?;
        Ok(*bytes)
    }

    /// Takes the next value's tag, if it is this one.
    #[inline]
    fn takes(&mut self, tag: u8) -> bool {
        self.rest.strip_prefix(&[tag]).map(|rest| self.rest = rest).is_some()
    }

    #[inline]
    fn number(&mut self) -> Result<usize, Error> {
        Ok(u32::from_le_bytes(self.take()?) as usize)
    }

    #[inline]
    fn string(&mut self) -> Result<&'de str, Error> {
        self.strings.get(self.number()?).copied().ok_or_else(damaged)
    }

    #[inline]
    fn shape(&mut self) -> Result<&'a Shape<'de>, Error> {
        self.shapes.get(self.number()?).ok_or_else(damaged)
    }

    #[inline]
    fn expect(&mut self, tag: u8) -> Result<&mut Self, Error> {
        if self.takes(tag) { Ok(self) } else { Err(damaged()) }
    }

    #[inline]
    fn unsigned(&mut self) -> Result<u64, Error> {
        match self.take()? {
            [small @ ..Tag::NULL] => Ok(small.into()),
            [Tag::U32] => Ok(u32::from_le_bytes(self.take()?).into()),
            [Tag::U64] => Ok(u64::from_le_bytes(self.take()?)),
            _ => Err(damaged()),
        }
    }

    #[inline]
    fn elements<V: Visitor<'de>>(&mut self, left: usize, visitor: V) -> Result<V::Value, Error> {
        let mut elements = Elements { reader: self, left };
        let value = visitor.visit_seq(&mut elements)?;
        if elements.left == 0 { Ok(value) } else { Err(damaged()) }
    }

    fn members(&mut self, shape: &'a Shape<'de>) -> Members<'_, 'a, 'de> {
        Members { reader: self, keys: shape.keys.iter() }
    }
}

/// Methods that differ only in their names, and in arguments that go unused.
macro_rules! alike {
    ($($name:ident($($unused:ty),*)),* => |$this:ident, $visitor:ident| $body:expr) => {$(
        #[inline]
        fn $name<V: Visitor<'de>>(self, $(_: $unused,)* $visitor: V) -> Result<V::Value, Error> {
            let $this = self;
            $body
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Reader<'_, 'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.take()? {
            [small @ ..Tag::NULL] => visitor.visit_u64(small.into()),
            [Tag::NULL] => visitor.visit_unit(),
            [tag @ (Tag::FALSE | Tag::TRUE)] => visitor.visit_bool(tag == Tag::TRUE),
            [Tag::U32] => visitor.visit_u64(u32::from_le_bytes(self.take()?).into()),
            [Tag::U64] => visitor.visit_u64(u64::from_le_bytes(self.take()?)),
            [Tag::I64] => visitor.visit_i64(i64::from_le_bytes(self.take()?)),
            [Tag::F64] => visitor.visit_f64(f64::from_le_bytes(self.take()?)),
            [Tag::STRING] => visitor.visit_borrowed_str(self.string()?),
            [Tag::ARRAY] => self.number().and_then(|count| self.elements(count, visitor)),
            [Tag::OBJECT] => self.shape().and_then(|shape| visitor.visit_map(self.members(shape))),
        }
    }

    fn deserialize_u128<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u128(match self.takes(Tag::STRING) {
            true => self.string()?.parse().map_err(Error::custom)?,
            false => self.unsigned()?.into(),
        })
    }

    /// Most objects have every field, in order. Those are read as tuples, without comparing any key.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let shape = self.expect(Tag::OBJECT)?.shape()?;
        if !std::ptr::eq(shape.fields.get(), fields) {
            if shape.keys != fields {
                return visitor.visit_map(self.members(shape));
            }
            shape.fields.set(fields);
        }
        self.elements(fields.len(), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.takes(Tag::STRING) {
            return visitor.visit_enum(BorrowedStrDeserializer::new(self.string()?));
        }
        let shape = self.expect(Tag::OBJECT)?.shape()?;
        visitor.visit_enum(MapAccessDeserializer::new(self.members(shape)))
    }

    alike!(deserialize_u8(), deserialize_u16(), deserialize_u32(), deserialize_u64() =>
        |this, visitor| visitor.visit_u64(this.unsigned()?));
    alike!(deserialize_seq(), deserialize_tuple(usize), deserialize_tuple_struct(&'static str, usize) =>
        |this, visitor| this.expect(Tag::ARRAY)?.number().and_then(|it| this.elements(it, visitor)));
    alike!(deserialize_newtype_struct(&'static str) =>
        |this, visitor| visitor.visit_newtype_struct(this));
    alike!(deserialize_option() => |this, visitor| match this.takes(Tag::NULL) {
        true => visitor.visit_none(),
        false => visitor.visit_some(this),
    });

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 f32 f64 char str string bytes byte_buf unit unit_struct map
        identifier ignored_any
    }
}

impl<'de> SeqAccess<'de> for Elements<'_, '_, 'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Error>
    where
        S: DeserializeSeed<'de>,
    {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        seed.deserialize(&mut *self.reader).map(Some)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

impl<'de> MapAccess<'de> for Members<'_, '_, 'de> {
    type Error = Error;

    #[inline]
    fn next_key_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Error>
    where
        S: DeserializeSeed<'de>,
    {
        self.keys.next().map(|key| seed.deserialize(BorrowedStrDeserializer::new(key))).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(&mut *self.reader)
    }
}
