//! The values whose order is the same in every release of MongoDB.

use std::cmp::Ordering;

use crate::bson::{self, fixed, Value};

/// Up to here, every integer is a double too.
const EXACT: u64 = 1 << 53;

pub enum Plain<Bytes> {
    Null,
    Integer(i64),
    /// Never NaN.
    Double(f64),
    Date(i64),
    /// A string, a binary, an ObjectId or a boolean, by its type byte.
    Bytes(u8, Bytes),
    /// Of a type that equals none of the above.
    Other,
}

impl<'a, Bytes: AsRef<[u8]> + From<&'a [u8]>> Plain<Bytes> {
    /// `None` for a value that MongoDB may hold equal to one of another type, by rules of its own.
    pub fn of(Value { kind, data }: Value<'a>) -> Option<Self> {
        Some(match kind {
            bson::NULL => Self::Null,
            bson::INT32 => Self::Integer(i32::from_le_bytes(fixed(data).ok()?).into()),
            bson::INT64 => Self::Integer(i64::from_le_bytes(fixed(data).ok()?)),
            bson::DOUBLE => {
                Self::Double(Some(f64::from_le_bytes(fixed(data).ok()?)).filter(|it| !it.is_nan())?)
            }
            bson::DATE => Self::Date(i64::from_le_bytes(fixed(data).ok()?)),
            bson::STRING => Self::Bytes(kind, bson::string(data).ok()?.0.into()),
            bson::BINARY | bson::OBJECT_ID | bson::BOOL => Self::Bytes(kind, data.into()),
            bson::DECIMAL | bson::SYMBOL | bson::UNDEFINED => return None,
            _ => Self::Other,
        })
    }
}

impl Plain<Vec<u8>> {
    /// From a type byte and the value's bytes.
    pub fn operand(raw: &[u8]) -> Option<Self> {
        let (&kind, data) = raw.split_first()?;
        Self::of(Value { kind, data }).filter(|it| !matches!(it, Self::Other))
    }
}

impl<Bytes: AsRef<[u8]>> Plain<Bytes> {
    /// The same for values that a query compares with each other. Null has the lowest.
    pub fn rank(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Integer(_) | Self::Double(_) => bson::DOUBLE,
            Self::Date(_) => bson::DATE,
            Self::Bytes(kind, _) => *kind,
            Self::Other => u8::MAX,
        }
    }

    pub fn order(&self, other: &Plain<impl AsRef<[u8]>>) -> Ordering {
        self.rank().cmp(&other.rank()).then_with(|| match (self, other) {
            (Self::Integer(a), Plain::Integer(b)) | (Self::Date(a), Plain::Date(b)) => a.cmp(b),
            (Self::Double(a), Plain::Double(b)) => doubles(*a, *b),
            (Self::Integer(a), Plain::Double(b)) => mixed(*a, *b),
            (Self::Double(a), Plain::Integer(b)) => mixed(*b, *a).reverse(),
            (Self::Bytes(_, a), Plain::Bytes(_, b)) => a.as_ref().cmp(b.as_ref()),
            _ => Ordering::Equal,
        })
    }
}

fn doubles(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or(Ordering::Equal)
}

/// Exact: a double that is near a larger integer has no fraction to lose.
fn mixed(integer: i64, double: f64) -> Ordering {
    if integer.unsigned_abs() <= EXACT {
        doubles(integer as f64, double)
    } else {
        i128::from(integer).cmp(&(double as i128))
    }
}
