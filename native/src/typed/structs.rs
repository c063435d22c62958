//! A document as a struct of Kafka Connect's, converted as MongoDB's source connector converts it, and written as
//! JsonConverter writes it. `change_stream/conversion.py` and `json_converter.py` together must give the same bytes.

use std::borrow::Cow;

use super::fields::{checked_name, has_sound_names, Names, Slots};
use super::{decimal_parts, deeper, jackson, json, signed_size, twos_complement, Result, Stop, Written};
use crate::bson::{self, fixed, Elements, Value};
use crate::extract::Style;
use crate::text::Output;

const USUAL_NAN: u64 = 0x7FF8 << 48;

pub struct Schema {
    pub kind: Type,
    pub optional: bool,
}

pub enum Type {
    Boolean,
    Int32,
    Int64,
    Float32,
    Float64,
    String,
    Bytes,
    Decimal { scale: i32 },
    Array(Box<Schema>),
    Map(Box<Schema>),
    Struct(Struct),
}

pub struct Field {
    name: String,
    /// Its name in JSON, with the colon.
    label: Vec<u8>,
    schema: Schema,
    /// What is written where a document lacks it. Without this, such a document does not fit.
    absent: Option<Vec<u8>>,
}

impl Field {
    pub fn new(name: String, schema: Schema, absent: Option<Vec<u8>>) -> Self {
        let mut label = Output { bytes: Vec::new() };
        jackson::string(&name, &mut label);
        label.put(":");
        Self { name, label: label.bytes, schema, absent }
    }
}

pub struct Struct {
    names: Names,
    fields: Vec<Field>,
}

impl Struct {
    pub fn new(fields: Vec<Field>) -> Self {
        Self { names: Names::new(fields.iter().map(|field| field.name.as_bytes())), fields }
    }
}

pub struct Plan {
    pub schema: Schema,
    /// How a value of another type becomes a string.
    pub style: Style,
    /// Whether such a string is declined if it may hold an exponent with a plus sign.
    pub old_exponents: bool,
}

/// Each document by its own plan, if it has one.
pub fn write(documents: &[(&[u8], Option<&Plan>)]) -> Written {
    let mut slots = Slots::new();
    Written::of(documents, |&(document, plan), out| {
        let plan = plan.ok_or(Stop::Declined)?;
        slots.clear();
        plan.value(&plan.schema, Value::document(document), out, &mut slots, 0)
    })
}

impl Plan {
    fn value<'a>(
        &self,
        schema: &Schema,
        value: Value<'a>,
        out: &mut Output,
        slots: &mut Slots<'a>,
        depth: usize,
    ) -> Result {
        let Value { kind, data } = value;
        if schema.optional && kind == bson::NULL {
            out.put("null");
            return Ok(());
        }
        match (&schema.kind, kind) {
            (Type::Struct(fields), bson::DOCUMENT) => self.fields(fields, data, out, slots, deeper(depth)?),
            (Type::Array(items), bson::ARRAY) => listed(["[", "]"], data, out, |out, _, item| {
                self.value(items, item, out, slots, deeper(depth)?)
            }),
            (Type::Map(values), bson::DOCUMENT) if has_sound_names(data)? => {
                listed(["{", "}"], data, out, |out, name, item| {
                    string(name, out);
                    out.put(":");
                    self.value(values, item, out, slots, deeper(depth)?)
                })
            }
            (simple, _) => self.simple(simple, value, out),
        }
    }

    fn fields<'a>(
        &self,
        of: &Struct,
        data: &'a [u8],
        out: &mut Output,
        slots: &mut Slots<'a>,
        depth: usize,
    ) -> Result {
        let first = slots.len();
        slots.resize(first + of.fields.len(), None);
        let mut elements = Elements::of(data)?;
        while let Some((name, value)) = elements.read()? {
            if let Some(place) = of.names.place(checked_name(name)?) {
                slots[first + place] = Some(value);
            }
        }
        out.put("{");
        for (slot, field) in (first..).zip(&of.fields) {
            out.put(if slot > first { "," } else { "" });
            out.bytes.extend_from_slice(&field.label);
            match slots[slot].map_or_else(|| within(data, &field.name, depth), |value| Ok(Some(value)))? {
                Some(value) => self.value(&field.schema, value, out, slots, depth)?,
                None => out.bytes.extend_from_slice(field.absent.as_ref().ok_or(Stop::Misfit)?),
            }
        }
        out.put("}");
        slots.truncate(first);
        Ok(())
    }

    fn simple(&self, wanted: &Type, value: Value, out: &mut Output) -> Result {
        let Value { kind, data } = value;
        match (wanted, kind) {
            (Type::String, bson::STRING) => string(bson::string(data)?.0, out),
            (Type::String, _) => match &json(value, self.style)?[..] {
                text if self.old_exponents && text.windows(2).any(|pair| pair == b"E+") => {
                    return Err(Stop::Declined)
                }
                [b'"', text @ .., b'"'] | text => string(text, out),
            },
            (Type::Boolean, bson::BOOL) => out.put(if bson::boolean(data)? { "true" } else { "false" }),
            (Type::Bytes, bson::STRING) => bytes(lossy(bson::string(data)?.0).as_bytes(), out),
            (Type::Bytes, bson::BINARY) => bytes(bson::binary(data)?.1, out),
            (Type::Bytes, bson::DOCUMENT) => bytes(data, out),
            (&Type::Decimal { scale }, bson::DECIMAL) => match decimal_parts(data)? {
                (digits, exponent) if -exponent == scale => {
                    bytes(&twos_complement(digits, signed_size(digits.max(!digits).unsigned_abs())), out)
                }
                _ => return Err(Stop::Declined),
            },
            (Type::Int32, _) => out.integer(long(value)? as i32),
            (Type::Int64, _) => out.integer(long(value)?),
            (Type::Float32, _) => jackson::float(double(value)? as f32, out),
            (Type::Float64, _) => jackson::double(double(value)?, out),
            _ => return Err(Stop::Misfit),
        }
        Ok(())
    }
}

fn string(text: &[u8], out: &mut Output) {
    jackson::string(&lossy(text), out);
}

fn bytes(data: &[u8], out: &mut Output) {
    out.put("\"");
    out.base64(data);
    out.put("\"");
}

/// A JSON array or object of a BSON container's elements.
fn listed<'a>(
    [open, close]: [&str; 2],
    container: &'a [u8],
    out: &mut Output,
    mut item: impl FnMut(&mut Output, &'a [u8], Value<'a>) -> Result,
) -> Result {
    let (mut elements, mut separator) = (Elements::of(container)?, "");
    out.put(open);
    while let Some((name, value)) = elements.read()? {
        out.put(std::mem::replace(&mut separator, ","));
        item(out, name, value)?;
    }
    out.put(close);
    Ok(())
}

/// A name with dots that no member has is a path.
fn within<'a>(document: &'a [u8], path: &str, depth: usize) -> Result<Option<Value<'a>>> {
    let Some((first, rest)) = path.split_once('.').filter(|_| !path.ends_with('.')) else {
        return Ok(None);
    };
    match last_member(document, first)? {
        Some(Value { kind: bson::DOCUMENT, data }) => match last_member(data, rest)? {
            None => within(data, rest, deeper(depth)?),
            found => Ok(found),
        },
        _ => Ok(None),
    }
}

/// Of repeated names, Java's driver keeps the last.
fn last_member<'a>(document: &'a [u8], wanted: &str) -> Result<Option<Value<'a>>> {
    let (mut elements, mut found) = (Elements::of(document)?, None);
    while let Some((name, value)) = elements.read()? {
        if checked_name(name)? == wanted.as_bytes() {
            found = Some(value);
        }
    }
    Ok(found)
}

fn lossy(text: &[u8]) -> Cow<'_, str> {
    // The strict check is several times as fast.
    std::str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text), Cow::Borrowed)
}

/// As Java casts: a double loses its fraction, and stops at the limits of a long.
fn long(Value { kind, data }: Value) -> Result<i64> {
    Ok(match kind {
        bson::INT32 => i32::from_le_bytes(fixed(data)?).into(),
        bson::INT64 | bson::DATE => i64::from_le_bytes(fixed(data)?),
        bson::TIMESTAMP => (i64::from_le_bytes(fixed(data)?) >> 32) * 1000,
        bson::DOUBLE => f64::from_le_bytes(fixed(data)?) as i64,
        _ => return Err(Stop::Misfit),
    })
}

/// JSON has one NaN, so any other is declined: Avro keeps its bits.
fn double(value: Value) -> Result<f64> {
    if value.kind != bson::DOUBLE {
        return Ok(long(value)? as f64);
    }
    let number = f64::from_le_bytes(fixed(value.data)?);
    (!number.is_nan() || number.to_bits() == USUAL_NAN).then_some(number).ok_or(Stop::Declined)
}
