//! BSON as Kafka Connect's values. The reference is `values.py`.

use super::fields::Fields;
use crate::bson::{self, fixed, Elements};

/// Anything deeper is left to Python, which has limits of its own.
const MAX_DEPTH: usize = 64;

pub type Members<'a> = Fields<'a, Value<'a>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    String,
    Int32,
    Int64,
    Double,
    Boolean,
    Bytes,
    Date,
    Array,
    Struct,
    /// An array written as a document.
    Indexed,
    Regex,
}

pub enum Scalar<'a> {
    Text(std::borrow::Cow<'a, str>),
    ObjectId(&'a [u8]),
    Decimal([u8; 16]),
    Int32(i32),
    Int64(i64),
    Double(f64),
    Boolean(bool),
    Bytes(&'a [u8]),
    Date(i64),
}

pub enum Value<'a> {
    Null,
    Scalar(Scalar<'a>),
    Array(Vec<Value<'a>>),
    /// Of the kind `Struct`, `Indexed` or `Regex`.
    Struct(Kind, Box<Members<'a>>),
    /// An empty `Array` or `Indexed` that has a schema and is written as null.
    Blank(Kind),
}

impl Value<'_> {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Null | Self::Scalar(Scalar::Text(_) | Scalar::ObjectId(_) | Scalar::Decimal(_)) => {
                Kind::String
            }
            Self::Scalar(Scalar::Int32(_)) => Kind::Int32,
            Self::Scalar(Scalar::Int64(_)) => Kind::Int64,
            Self::Scalar(Scalar::Double(_)) => Kind::Double,
            Self::Scalar(Scalar::Boolean(_)) => Kind::Boolean,
            Self::Scalar(Scalar::Bytes(_)) => Kind::Bytes,
            Self::Scalar(Scalar::Date(_)) => Kind::Date,
            Self::Array(_) => Kind::Array,
            Self::Struct(kind, _) | Self::Blank(kind) => *kind,
        }
    }

    /// Whether it is an array or a struct with nothing in it.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Array(elements) => elements.is_empty(),
            Self::Struct(_, members) => members.is_empty(),
            _ => false,
        }
    }

    pub fn is_empty_array(&self) -> bool {
        matches!(self, Self::Array(elements) if elements.is_empty())
    }
}

#[derive(Clone, Copy)]
pub struct Converter {
    pub indexed: bool,
    /// Whether a small int64 becomes an int32.
    pub narrow: bool,
    pub key: bool,
}

impl Converter {
    pub fn members(self, document: &[u8], depth: usize) -> Option<Members<'_>> {
        let mut members = Members::with_capacity(if depth == 0 { 16 } else { 4 });
        let mut elements = Elements::of(document).ok()?;
        while let Some((name, value)) = elements.read().ok()? {
            let name = text(name)?;
            if value.kind != bson::UNDEFINED || self.key {
                members.add(name.into(), self.value(value, depth)?)?;
            }
        }
        Some(members)
    }

    pub fn value(self, bson::Value { kind, data }: bson::Value<'_>, depth: usize) -> Option<Value<'_>> {
        Some(Value::Scalar(match kind {
            bson::NULL => return Some(Value::Null),
            bson::DOCUMENT | bson::ARRAY if depth >= MAX_DEPTH => return None,
            bson::DOCUMENT => {
                return Some(Value::Struct(Kind::Struct, self.members(data, depth + 1)?.into()))
            }
            bson::ARRAY => return self.array(data, depth + 1),
            bson::REGEX => return regex(data),
            bson::CODE if self.key => return None,
            bson::STRING | bson::CODE => Scalar::Text(text(bson::string(data).ok()?.0)?.into()),
            bson::OBJECT_ID => Scalar::ObjectId(data),
            bson::DECIMAL => Scalar::Decimal(fixed(data).ok()?),
            bson::INT32 => Scalar::Int32(i32::from_le_bytes(fixed(data).ok()?)),
            bson::INT64 => {
                let number = i64::from_le_bytes(fixed(data).ok()?);
                i32::try_from(number)
                    .ok()
                    .filter(|_| self.narrow)
                    .map_or(Scalar::Int64(number), Scalar::Int32)
            }
            bson::DOUBLE => Scalar::Double(f64::from_le_bytes(fixed(data).ok()?)),
            bson::BOOL => Scalar::Boolean(bson::boolean(data).ok()?),
            bson::BINARY => Scalar::Bytes(bson::binary(data).ok()?.1),
            bson::DATE => Scalar::Date(i64::from_le_bytes(fixed(data).ok()?)),
            // Its seconds, read with a sign as Java does.
            bson::TIMESTAMP => Scalar::Date((i64::from_le_bytes(fixed(data).ok()?) >> 32) * 1000),
            _ => return None,
        }))
    }

    fn array(self, data: &[u8], depth: usize) -> Option<Value<'_>> {
        let mut values = Vec::new();
        let mut elements = Elements::of(data).ok()?;
        while let Some((_, value)) = elements.read().ok()? {
            values.push(self.value(value, depth)?);
        }
        if !self.indexed {
            return Some(Value::Array(values));
        }
        let mut members = Members::with_capacity(values.len());
        for (index, value) in values.into_iter().enumerate() {
            members.add(["_", itoa::Buffer::new().format(index)].concat().into(), value)?;
        }
        Some(Value::Struct(Kind::Indexed, members.into()))
    }
}

fn regex(data: &[u8]) -> Option<Value<'_>> {
    let (pattern, rest) = bson::until_nul(data).ok()?;
    let mut options: Vec<char> = text(bson::until_nul(rest).ok()?.0)?.chars().collect();
    options.sort_unstable();
    let mut members = Members::default();
    members.add("regex".into(), Value::Scalar(Scalar::Text(text(pattern)?.into())))?;
    members.add("options".into(), Value::Scalar(Scalar::Text(options.into_iter().collect())))?;
    Some(Value::Struct(Kind::Regex, members.into()))
}

fn text(data: &[u8]) -> Option<&str> {
    std::str::from_utf8(data).ok()
}
