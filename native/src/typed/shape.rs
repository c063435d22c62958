//! A name for all the documents from which MongoDB's source connector infers one schema.
//!
//! It follows `change_stream/inference.py`, which makes the schema itself from the first document of each shape.

use super::fields::checked_name;
use super::{decimal_parts, deeper, Result, Stop, Written};
use crate::bson::{self, Elements, Value};
use crate::text::Output;

enum Shape<'a> {
    /// Of a null, and of an empty array's elements. It equals a string's, and gives way to any that it meets.
    Unknown,
    Text,
    /// By BSON type.
    Simple(u8),
    /// By exponent.
    Decimal(i32),
    Array(Box<Shape<'a>>),
    /// Sorted by name.
    Struct(Vec<(&'a [u8], Shape<'a>)>),
}
use Shape::{Array, Decimal, Simple, Struct, Text, Unknown};

impl PartialEq for Shape<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Unknown | Text, Unknown | Text) => true,
            (Simple(ours), Simple(theirs)) => ours == theirs,
            (Decimal(ours), Decimal(theirs)) => ours == theirs,
            (Array(ours), Array(theirs)) => ours == theirs,
            (Struct(ours), Struct(theirs)) => ours == theirs,
            _ => false,
        }
    }
}

/// `merges` says whether an array's differing elements get one merged schema, as they do from version 1.9 on.
pub fn shapes(documents: &[&[u8]], merges: bool) -> Written {
    Written::of(documents, |document, out| {
        Shape::of(Value::document(document), merges, 0)?.write(out);
        Ok(())
    })
}

impl<'a> Shape<'a> {
    fn of(Value { kind, data }: Value<'a>, merges: bool, depth: usize) -> Result<Self> {
        Ok(match kind {
            bson::DOCUMENT => Self::of_document(data, merges, deeper(depth)?)?,
            bson::ARRAY => Array(Box::new(Self::of_items(data, merges, deeper(depth)?)?)),
            bson::DECIMAL => Decimal(decimal_parts(data)?.1),
            bson::BOOL | bson::INT32 | bson::INT64 | bson::DOUBLE | bson::BINARY => Simple(kind),
            bson::DATE | bson::TIMESTAMP => Simple(bson::DATE),
            bson::NULL => Unknown,
            _ => Text,
        })
    }

    fn of_document(data: &'a [u8], merges: bool, depth: usize) -> Result<Self> {
        let (mut elements, mut fields) = (Elements::of(data)?, Vec::new());
        while let Some((name, value)) = elements.read()? {
            fields.push((checked_name(name)?, Self::of(value, merges, depth)?));
        }
        fields.sort_unstable_by_key(|&(name, _)| order(name));
        if fields.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return Err(Stop::Declined);
        }
        Ok(Struct(fields))
    }

    fn of_items(data: &'a [u8], merges: bool, depth: usize) -> Result<Self> {
        let (mut elements, mut all) = (Elements::of(data)?, None);
        while let Some((_, value)) = elements.read()? {
            let shape = Self::of(value, merges, depth)?;
            all = Some(match all {
                None => shape,
                Some(earlier) if merges => Self::merged(earlier, shape),
                Some(earlier) if earlier == shape => earlier,
                Some(_) => Text,
            });
        }
        Ok(all.unwrap_or(Unknown))
    }

    fn merged(self, other: Self) -> Self {
        match (self, other) {
            (Unknown, only) | (only, Unknown) => only,
            (ours, theirs) if ours == theirs => ours,
            (Array(ours), Array(theirs)) => Array(Box::new(ours.merged(*theirs))),
            (Struct(mut ours), Struct(theirs)) => {
                let mut added = Vec::new();
                for (name, shape) in theirs {
                    match ours.binary_search_by_key(&order(name), |&(name, _)| order(name)) {
                        // A field that was null stays unknown when it meets a string.
                        Ok(at) if ours[at].1 == shape => {}
                        Ok(at) => ours[at].1 = std::mem::replace(&mut ours[at].1, Unknown).merged(shape),
                        Err(_) => added.push((name, shape)),
                    }
                }
                ours.append(&mut added);
                ours.sort_by_key(|&(name, _)| order(name));
                Struct(ours)
            }
            _ => Text,
        }
    }

    fn write(&self, out: &mut Output) {
        match self {
            Unknown | Text => out.bytes.push(bson::STRING),
            Simple(kind) => out.bytes.push(*kind),
            Decimal(exponent) => {
                out.bytes.push(bson::DECIMAL);
                out.bytes.extend_from_slice(&exponent.to_le_bytes());
            }
            Array(items) => {
                out.bytes.push(bson::ARRAY);
                items.write(out);
            }
            Struct(fields) => {
                out.bytes.push(bson::DOCUMENT);
                for (name, shape) in fields {
                    shape.write(out);
                    out.bytes.extend_from_slice(name);
                    out.bytes.push(0);
                }
                out.bytes.push(0);
            }
        }
    }
}

/// Any order will do, and lengths are quick to compare.
fn order(name: &[u8]) -> (usize, &[u8]) {
    (name.len(), name)
}
