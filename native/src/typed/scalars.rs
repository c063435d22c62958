//! Avro's simple types, which take only what they hold exactly. `avro/scalars.py` must give the same bytes.

use std::collections::HashMap;

use super::{decimal_parts, is_utf8, json, signed_size, twos_complement, Result, Stop};
use crate::avro;
use crate::bson::{self, fixed, Value};
use crate::decimal::Decimal;
use crate::extract::Style;
use crate::text::Output;

const UUID: u8 = 4;
const TWO_TO_THE_63: f64 = -(i64::MIN as f64);

pub enum Scalar {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Uuid,
    Json(Style),
    Timestamp { ticks_per_ms: i64 },
    Fixed { size: usize },
    Decimal { precision: u32, scale: i32, size: Option<usize> },
    Enum(HashMap<Vec<u8>, i64>),
}

impl Scalar {
    pub(super) fn write(&self, value: Value, out: &mut Output) -> Result {
        let Value { kind, data } = value;
        let bytes = &mut out.bytes;
        match (self, kind) {
            (Self::Null, bson::NULL) => {}
            (_, bson::NULL) => return Err(Stop::Misfit),
            (Self::Boolean, bson::BOOL) => bytes.push(bson::boolean(data)?.into()),
            (Self::Int, _) => avro::long(bytes, fit(i32::try_from(whole(value)?).ok())?.into()),
            (Self::Long, _) => avro::long(bytes, whole(value)?),
            (Self::Double, _) => bytes.extend_from_slice(&double(value)?.to_le_bytes()),
            (Self::Float, _) => bytes.extend_from_slice(&float(double(value)?)?.to_le_bytes()),
            (Self::Bytes, bson::BINARY) => avro::bytes(bytes, bson::binary(data)?.1),
            (Self::String, bson::STRING) => {
                avro::bytes(bytes, fit(Some(bson::string(data)?.0).filter(|text| is_utf8(text)))?)
            }
            (Self::String, bson::OBJECT_ID) => {
                avro::long(bytes, 24);
                out.hex(data);
            }
            (Self::String, bson::DECIMAL) => avro::bytes(bytes, &decimal_text(data)?),
            (Self::String | Self::Uuid, bson::BINARY) => uuid(bson::binary(data)?, out)?,
            (Self::Uuid, bson::STRING) => avro::bytes(bytes, uuid_text(bson::string(data)?.0)?),
            (Self::Json(style), _) => avro::bytes(bytes, &json(value, *style)?),
            (Self::Timestamp { ticks_per_ms }, bson::DATE) => {
                avro::long(bytes, fit(i64::from_le_bytes(fixed(data)?).checked_mul(*ticks_per_ms))?)
            }
            (Self::Fixed { size }, bson::BINARY) => bytes
                .extend_from_slice(
                    fit(Some(bson::binary(data)?.1).filter(|content| content.len() == *size))?,
                ),
            (&Self::Decimal { precision, scale, size }, bson::INT32 | bson::INT64 | bson::DECIMAL) => {
                let digits = scaled(value, precision, scale)?;
                let needed = signed_size(digits.unsigned_abs());
                match size {
                    Some(size) if size >= needed => bytes.extend(twos_complement(digits, size)),
                    Some(_) => return Err(Stop::Declined),
                    None => avro::bytes(bytes, &twos_complement(digits, needed)),
                }
            }
            (Self::Enum(symbols), bson::STRING) => {
                avro::long(bytes, *fit(symbols.get(bson::string(data)?.0))?)
            }
            _ => return Err(Stop::Misfit),
        }
        Ok(())
    }
}

fn fit<T>(value: Option<T>) -> Result<T> {
    value.ok_or(Stop::Misfit)
}

fn whole(Value { kind, data }: Value) -> Result<i64> {
    match kind {
        bson::INT32 => Ok(i32::from_le_bytes(fixed(data)?).into()),
        bson::INT64 => Ok(i64::from_le_bytes(fixed(data)?)),
        bson::DOUBLE => {
            let number = f64::from_le_bytes(fixed(data)?);
            fit((number.fract() == 0.0 && (-TWO_TO_THE_63..TWO_TO_THE_63).contains(&number))
                .then_some(number as i64))
        }
        _ => Err(Stop::Misfit),
    }
}

fn double(value: Value) -> Result<f64> {
    if value.kind == bson::DOUBLE {
        return Ok(f64::from_le_bytes(fixed(value.data)?));
    }
    let number = whole(value)?;
    fit((number as f64 as i128 == i128::from(number)).then_some(number as f64))
}

fn float(number: f64) -> Result<f32> {
    fit((f64::from(number as f32) == number || number.is_nan()).then_some(number as f32))
}

fn decimal_text(data: &[u8]) -> Result<Vec<u8>> {
    let mut text = Output { bytes: Vec::new() };
    match (decimal_parts(data)?, Decimal::read(fixed(data)?)) {
        (_, Decimal::Finite(number)) => number.write(&mut text),
        (_, Decimal::Special(_)) => return Err(Stop::Declined),
    }
    Ok(text.bytes)
}

/// The number times ten to the `scale`. One of more than 38 digits is declined.
fn scaled(value: Value, precision: u32, scale: i32) -> Result<i128> {
    let (digits, exponent) =
        if value.kind == bson::DECIMAL { decimal_parts(value.data)? } else { (whole(value)?.into(), 0) };
    let shift = exponent.saturating_add(scale);
    let factor = 10i128.checked_pow(shift.unsigned_abs()).ok_or(Stop::Declined)?;
    let digits = match shift {
        0.. => digits.checked_mul(factor).ok_or(Stop::Declined)?,
        _ => fit((digits % factor == 0).then_some(digits / factor))?,
    };
    fit(10u128.checked_pow(precision).is_none_or(|limit| digits.unsigned_abs() < limit).then_some(digits))
}

fn uuid((subtype, content): (u8, &[u8]), out: &mut Output) -> Result {
    fit((subtype == UUID && content.len() == 16).then_some(()))?;
    avro::long(&mut out.bytes, 36);
    for group in [0..4, 4..6, 6..8, 8..10] {
        out.hex(&content[group]);
        out.put("-");
    }
    out.hex(&content[10..]);
    Ok(())
}

/// Python takes further spellings, none of them shorter than 32 bytes.
fn uuid_text(text: &[u8]) -> Result<&[u8]> {
    let digits = || text.iter().filter(|&&byte| byte != b'-');
    if digits().count() == 32 && digits().all(u8::is_ascii_hexdigit) {
        return Ok(text);
    }
    Err(if text.len() < 32 { Stop::Misfit } else { Stop::Declined })
}
