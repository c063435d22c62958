//! A document in a user's Avro schema, which must hold all of it. `avro/typed.py` must give the same bytes.

use super::fields::{has_sound_names, Names, Slots};
use super::{deeper, Result, Scalar, Stop, Written};
use crate::avro;
use crate::bson::{self, Elements, Value};
use crate::text::Output;

/// A type. It names others by their places in the plan, since a record may hold itself.
pub enum Node {
    Scalar(Scalar),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Record),
}

pub struct Field {
    pub name: Vec<u8>,
    pub node: usize,
    /// What stands for the field where a document lacks it. Without this, such a document does not fit.
    pub absent: Option<Vec<u8>>,
    /// Whether null does not fit, whatever the type says.
    pub demanded: bool,
}

pub struct Record {
    names: Names,
    fields: Vec<Field>,
}

impl Record {
    pub fn new(fields: Vec<Field>) -> Self {
        Self { names: Names::new(fields.iter().map(|field| &field.name[..])), fields }
    }
}

/// The first node is the document's.
pub struct Plan(pub Vec<Node>);

impl Plan {
    /// The document that each event has under this name.
    pub fn write(&self, events: &[&[u8]], member: &[u8]) -> Written {
        let mut slots = Slots::new();
        Written::of(events, |event, out| {
            slots.clear();
            self.value(0, bson::field(event, member)?.ok_or(Stop::Declined)?, out, &mut slots, 0)
        })
    }

    fn value<'a>(
        &self,
        node: usize,
        value: Value<'a>,
        out: &mut Output,
        slots: &mut Slots<'a>,
        depth: usize,
    ) -> Result {
        let depth = deeper(depth)?;
        match (self.0.get(node).ok_or(Stop::Declined)?, value.kind) {
            (Node::Scalar(scalar), _) => scalar.write(value, out),
            (Node::Record(record), bson::DOCUMENT) => self.record(record, value.data, out, slots, depth),
            (&Node::Array(items), bson::ARRAY) => {
                avro::blocks(out, value.data, |out, _, item| self.value(items, item, out, slots, depth))
            }
            (&Node::Map(values), bson::DOCUMENT) if has_sound_names(value.data)? => {
                avro::blocks(out, value.data, |out, name, item| {
                    avro::bytes(&mut out.bytes, name);
                    self.value(values, item, out, slots, depth)
                })
            }
            (Node::Union(branches), _) => {
                let (written, taken) = (out.bytes.len(), slots.len());
                for (index, &branch) in (0..).zip(branches) {
                    avro::long(&mut out.bytes, index);
                    match self.value(branch, value, out, slots, depth) {
                        Err(Stop::Misfit) => out.bytes.truncate(written),
                        outcome => return outcome,
                    }
                    slots.truncate(taken);
                }
                Err(Stop::Misfit)
            }
            _ => Err(Stop::Misfit),
        }
    }

    fn record<'a>(
        &self,
        record: &Record,
        data: &'a [u8],
        out: &mut Output,
        slots: &mut Slots<'a>,
        depth: usize,
    ) -> Result {
        let first = slots.len();
        slots.resize(first + record.fields.len(), None);
        let mut elements = Elements::of(data)?;
        while let Some((name, value)) = elements.read()? {
            if slots[first + record.names.place(name).ok_or(Stop::Misfit)?].replace(value).is_some() {
                return Err(Stop::Misfit);
            }
        }
        for (slot, field) in (first..).zip(&record.fields) {
            match slots[slot] {
                Some(Value { kind: bson::NULL, .. }) if field.demanded => return Err(Stop::Misfit),
                Some(value) => self.value(field.node, value, out, slots, depth)?,
                None => out.bytes.extend_from_slice(field.absent.as_ref().ok_or(Stop::Misfit)?),
            }
        }
        slots.truncate(first);
        Ok(())
    }
}
