//! Extended JSON's typed values, such as `{"$oid": "..."}`, in their usual spellings. Any other is declined.

use base64::{engine::general_purpose::STANDARD, Engine};

use crate::bson::{self, fixed, Elements, Value};

/// Takes a wrapper's one member, writes the value that it stands for, and returns that value's type.
type Unwrap = fn(Value, &mut Vec<u8>) -> Option<u8>;

const DECIMAL_BIAS: i64 = 6176;
const OLD_BINARY: u8 = 2;

#[inline(always)]
pub fn named(name: &[u8]) -> Option<Unwrap> {
    Some(match name.strip_prefix(b"$")? {
        b"oid" => object_id,
        b"date" => date,
        b"numberInt" => |member, out| Some(narrowest(digits(member)?, out)),
        b"numberLong" => |member, out| put(out, &digits(member)?.to_le_bytes(), bson::INT64),
        b"numberDouble" => double,
        b"numberDecimal" => |member, out| put(out, &decimal(text(member)?)?.to_le_bytes(), bson::DECIMAL),
        b"binary" => binary,
        b"uuid" => |_, _| None,
        b"timestamp" => timestamp,
        b"regularExpression" => regex,
        b"minKey" => |member, _| is_one(member).then_some(bson::MIN_KEY),
        b"maxKey" => |member, _| is_one(member).then_some(bson::MAX_KEY),
        _ => return None,
    })
}

/// Writes an int32 if the number fits one, and otherwise an int64.
#[inline(always)]
pub fn narrowest(number: i64, out: &mut Vec<u8>) -> u8 {
    if let Ok(small) = i32::try_from(number) {
        out.extend_from_slice(&small.to_le_bytes());
        return bson::INT32;
    }
    out.extend_from_slice(&number.to_le_bytes());
    bson::INT64
}

fn object_id(member: Value, out: &mut Vec<u8>) -> Option<u8> {
    let id = hex(text(member).filter(|text| text.len() == 24)?)?;
    put(out, &id.to_be_bytes()[4..], bson::OBJECT_ID)
}

fn date(member: Value, out: &mut Vec<u8>) -> Option<u8> {
    let ms = integer(member).or_else(|| iso_ms(text(member)?))?;
    put(out, &ms.to_le_bytes(), bson::DATE)
}

/// `2001-02-03T04:05:06Z`, with up to three digits of a fraction.
fn iso_ms(text: &str) -> Option<i64> {
    let (seconds, fraction) = text.strip_suffix('Z')?.split_at_checked(19)?;
    if [4, 7, 10, 13, 16].map(|at| seconds.as_bytes()[at]) != *b"--T::" {
        return None;
    }
    let field =
        |from, to, least, most| natural(seconds.get(from..to)?).filter(|it| (least..=most).contains(it));
    let (year, month) = (field(0, 4, 1, 9999)?, field(5, 7, 1, 12)?);
    let first = days_before(year, month);
    let day = first + field(8, 10, 1, days_before(year, month + 1) - first)? - 1;
    let ms = match fraction.len() {
        0 => 0,
        length @ 2..=4 => natural(fraction.strip_prefix('.')?)? * 10i64.pow(4 - length as u32),
        _ => return None,
    };
    let minutes = (day * 24 + field(11, 13, 0, 23)?) * 60 + field(14, 16, 0, 59)?;
    Some((minutes * 60 + field(17, 19, 0, 59)?) * 1000 + ms)
}

/// The days from 1970 to a month's first. Years are counted from March, which puts the leap day last.
fn days_before(year: i64, month: i64) -> i64 {
    let (year, since_march) = if month <= 2 { (year - 1, month + 9) } else { (year, month - 3) };
    year * 365 + year / 4 - year / 100 + year / 400 + (153 * since_march + 2) / 5 - 719_468
}

fn double(member: Value, out: &mut Vec<u8>) -> Option<u8> {
    let number = match text(member)? {
        "NaN" => f64::from_bits(0x7FF8 << 48),
        other => other.parse().ok().filter(|number: &f64| !number.is_nan())?,
    };
    put(out, &number.to_le_bytes(), bson::DOUBLE)
}

/// The bits of a decimal128 that needs neither rounding nor clamping.
fn decimal(text: &str) -> Option<u128> {
    let (sign, size) = text.strip_prefix('-').map_or((0, text), |size| (1 << 127, size));
    match size {
        "NaN" if sign == 0 => return Some(0x1F << 122),
        "Infinity" => return Some(sign | 0x1E << 122),
        _ => {}
    }
    let (mantissa, power) = size.split_once(['E', 'e']).unwrap_or((size, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let coefficient = whole.chars().chain(fraction.chars()).try_fold(0u128, |sum, digit| {
        Some(sum * 10 + u128::from(digit.to_digit(10)?)).filter(|&sum| sum < 10u128.pow(34))
    })?;
    let exponent = i64::from(power.parse::<i32>().ok()?) - fraction.len() as i64;
    let fits = !whole.is_empty() && (-DECIMAL_BIAS..=6111).contains(&exponent);
    fits.then(|| sign | ((exponent + DECIMAL_BIAS) as u128) << 113 | coefficient)
}

fn binary(member: Value, out: &mut Vec<u8>) -> Option<u8> {
    let (content, subtype) = pair(member, b"base64", b"subType")?;
    let subtype = hex(text(subtype).filter(|text| text.len() == 2)?)? as u8;
    let content = STANDARD.decode(text(content)?).ok().filter(|_| subtype != OLD_BINARY)?;
    out.extend_from_slice(&i32::try_from(content.len()).ok()?.to_le_bytes());
    out.push(subtype);
    put(out, &content, bson::BINARY)
}

fn timestamp(member: Value, out: &mut Vec<u8>) -> Option<u8> {
    let (seconds, increment) = pair(member, b"t", b"i")?;
    for half in [increment, seconds] {
        out.extend_from_slice(&u32::try_from(integer(half)?).ok()?.to_le_bytes());
    }
    Some(bson::TIMESTAMP)
}

fn regex(member: Value, out: &mut Vec<u8>) -> Option<u8> {
    let (pattern, options) = pair(member, b"pattern", b"options")?;
    let (pattern, options) = (text(pattern).filter(|text| !text.contains('\0'))?, text(options)?);
    out.extend_from_slice(pattern.as_bytes());
    out.push(0);
    out.extend(b"ilmsux".iter().filter(|flag| options.as_bytes().contains(flag)));
    put(out, &[0], bson::REGEX)
}

/// The values of an object that has just these two members, in this order.
fn pair<'a>(member: Value<'a>, first: &[u8], second: &[u8]) -> Option<(Value<'a>, Value<'a>)> {
    let mut elements = Elements::of(member.data).ok().filter(|_| member.kind == bson::DOCUMENT)?;
    match (elements.read().ok()??, elements.read().ok()??, elements.read().ok()?) {
        (one, other, None) if (one.0, other.0) == (first, second) => Some((one.1, other.1)),
        _ => None,
    }
}

fn text(member: Value<'_>) -> Option<&str> {
    let (content, _) = bson::string(member.data).ok().filter(|_| member.kind == bson::STRING)?;
    std::str::from_utf8(content).ok()
}

fn integer(Value { kind, data }: Value) -> Option<i64> {
    match kind {
        bson::INT32 => Some(i32::from_le_bytes(fixed(data).ok()?).into()),
        bson::INT64 => Some(i64::from_le_bytes(fixed(data).ok()?)),
        _ => None,
    }
}

fn is_one(member: Value) -> bool {
    member.kind == bson::INT32 && integer(member) == Some(1)
}

/// An int64 in a string.
fn digits(member: Value) -> Option<i64> {
    text(member).filter(|text| text.len() <= 20)?.parse().ok()
}

/// For a few digits, which cannot overflow.
fn natural(text: &str) -> Option<i64> {
    text.chars().try_fold(0, |sum, digit| Some(sum * 10 + i64::from(digit.to_digit(10)?)))
}

fn hex(text: &str) -> Option<u128> {
    text.chars().try_fold(0, |sum, digit| Some(sum << 4 | u128::from(digit.to_digit(16)?)))
}

fn put(out: &mut Vec<u8>, data: &[u8], kind: u8) -> Option<u8> {
    out.extend_from_slice(data);
    Some(kind)
}
