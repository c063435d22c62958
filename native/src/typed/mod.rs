//! Writes a document by a schema.
//!
//! Nothing here explains a failure. A document that does not fit, is malformed, or is of a rare kind is declined, and
//! Python then writes it or says what is wrong.

pub mod assemble;
mod fields;
mod jackson;
mod scalars;
pub mod shape;
pub mod strict;
pub mod structs;

use std::ops::Range;

use crate::bson::{self, Value};
use crate::extract::Style;
use crate::java;
use crate::spelling::{Dialect, Speller};
use crate::text::Output;

pub use scalars::Scalar;

/// Deeper documents are declined.
const MAX_DEPTH: usize = 100;
const EXPONENT_BIAS: i32 = 6176;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// The value is certainly not of this type, so a union may try its next one.
    Misfit,
    Declined,
}

impl From<bson::Error> for Stop {
    fn from(_: bson::Error) -> Self {
        Self::Declined
    }
}

pub type Result<T = ()> = std::result::Result<T, Stop>;

/// What a batch has become. An item that was declined has no range.
pub struct Written {
    pub bytes: Vec<u8>,
    pub ranges: Vec<Option<Range<usize>>>,
}

impl Written {
    pub fn of<T>(items: &[T], mut write: impl FnMut(&T, &mut Output) -> Result) -> Self {
        let mut out = Output { bytes: Vec::new() };
        let mut ranges = Vec::with_capacity(items.len());
        for item in items {
            let from = out.bytes.len();
            let range = write(item, &mut out).ok().map(|()| from..out.bytes.len());
            if range.is_none() {
                out.bytes.truncate(from);
            }
            ranges.push(range);
        }
        Self { bytes: out.bytes, ranges }
    }
}

fn deeper(depth: usize) -> Result<usize> {
    (depth < MAX_DEPTH).then_some(depth + 1).ok_or(Stop::Declined)
}

fn is_utf8(text: &[u8]) -> bool {
    text.is_ascii() || std::str::from_utf8(text).is_ok()
}

fn json(value: Value, style: Style) -> Result<Vec<u8>> {
    let mut text = Output { bytes: Vec::with_capacity(2 * value.data.len() + 16) };
    let (out, damaged) = (&mut text, &mut false);
    match style {
        Style::Relaxed => Speller { out, dialect: Dialect::Relaxed, damaged }.value(value, 0)?,
        Style::Canonical => Speller { out, dialect: Dialect::Canonical, damaged }.value(value, 0)?,
        Style::Plain => Speller { out, dialect: Dialect::Plain, damaged }.value(value, 0)?,
        Style::Java(dialect) => java::spell(value, dialect, out, damaged)?,
        _ => return Err(Stop::Declined),
    }
    Ok(text.bytes)
}

/// Big-endian, in `size` bytes, which must be enough.
fn twos_complement(number: i128, size: usize) -> Vec<u8> {
    let mut bytes = vec![if number < 0 { 0xFF } else { 0 }; size.saturating_sub(16)];
    bytes.extend_from_slice(&number.to_be_bytes()[16usize.saturating_sub(size)..]);
    bytes
}

/// The bytes that hold this many bits and a sign.
fn signed_size(bits: u128) -> usize {
    (u128::BITS - bits.leading_zeros()) as usize / 8 + 1
}

/// A finite decimal's digits with their sign, and its exponent. Minus zero and the encodings that no driver writes
/// are declined.
fn decimal_parts(data: &[u8]) -> Result<(i128, i32)> {
    let bits = u128::from_le_bytes(bson::fixed(data)?);
    let (negative, digits) = (bits >> 127 == 1, (bits & ((1 << 113) - 1)) as i128);
    if (bits >> 125) & 3 == 3 || digits >= 10i128.pow(34) || (negative && digits == 0) {
        return Err(Stop::Declined);
    }
    Ok((if negative { -digits } else { digits }, ((bits >> 113) & 0x3FFF) as i32 - EXPONENT_BIAS))
}
