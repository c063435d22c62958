//! Kafka Connect's values as JsonConverter and StringConverter write them.

use super::fields::Fields;
use super::model::Model;
use super::values::{Members, Scalar, Value};
use crate::decimal::Decimal;
use crate::spelling::special_name;
use crate::text::Output;

/// Each field of the model, in its order. `None` unless the members fit it.
pub fn object(out: &mut Output, members: &Members, models: &Fields<Model>) -> Option<()> {
    let mut written = 0;
    out.put("{");
    for (place, (name, model)) in models.entries().iter().enumerate() {
        if place > 0 {
            out.put(",");
        }
        string(out, name);
        out.put(":");
        let found = members.get_at(written, name);
        written += usize::from(found.is_some());
        payload(out, found.unwrap_or(&Value::Null), model, false)?;
    }
    out.put("}");
    (written == members.len()).then_some(())
}

fn payload(out: &mut Output, value: &Value, model: &Model, in_array: bool) -> Option<()> {
    match (value, model) {
        (Value::Null, _) => out.put("null"),
        _ if value.kind() != model.kind() => return None,
        (Value::Blank(_), _) => out.put("null"),
        (Value::Scalar(Scalar::Text(text)), _) => string(out, text),
        (Value::Scalar(scalar), _) if is_quoted(scalar) => {
            out.put("\"");
            unquoted(out, scalar);
            out.put("\"");
        }
        (Value::Scalar(scalar), _) => unquoted(out, scalar),
        (Value::Struct(_, members), Model::Struct(_, models)) => object(out, members, models)?,
        (Value::Array(elements), Model::Array { item, only_empty_arrays }) => {
            // Debezium leaves out the empty arrays among an array's elements.
            let kept =
                elements.iter().filter(|each| in_array || *only_empty_arrays || !each.is_empty_array());
            out.put("[");
            for (place, element) in kept.enumerate() {
                if place > 0 {
                    out.put(",");
                }
                payload(out, element, item, true)?;
            }
            out.put("]");
        }
        _ => return None,
    }
    Some(())
}

/// Such as `Struct{id=abc}`. `None` for what Java prints as an address or in the worker's time zone.
pub fn struct_text(out: &mut Output, members: &Members) -> Option<()> {
    out.put("Struct{");
    let present = members.entries().iter().filter(|(_, value)| !matches!(value, Value::Null));
    for (place, (name, value)) in present.enumerate() {
        if place > 0 {
            out.put(",");
        }
        out.put(name);
        out.put("=");
        match value {
            Value::Scalar(Scalar::Bytes(_) | Scalar::Date(_)) => return None,
            Value::Scalar(scalar) => unquoted(out, scalar),
            Value::Struct(_, members) => struct_text(out, members)?,
            _ => return None,
        }
    }
    out.put("}");
    Some(())
}

fn is_quoted(scalar: &Scalar) -> bool {
    match scalar {
        Scalar::Text(_) | Scalar::ObjectId(_) | Scalar::Decimal(_) | Scalar::Bytes(_) => true,
        Scalar::Double(number) => !number.is_finite(),
        _ => false,
    }
}

fn unquoted(out: &mut Output, scalar: &Scalar) {
    match *scalar {
        Scalar::Text(ref text) => out.put(text),
        Scalar::ObjectId(data) => out.hex(data),
        Scalar::Decimal(data) => match Decimal::read(data) {
            Decimal::Finite(number) => number.write(out),
            Decimal::Special(number) => out.put(special_name(number)),
        },
        Scalar::Int32(number) => out.integer(number),
        Scalar::Int64(number) | Scalar::Date(number) => out.integer(number),
        Scalar::Double(number) if !number.is_finite() => out.put(special_name(number)),
        Scalar::Double(number) => {
            let start = out.bytes.len();
            out.java_double(number);
            if let Some(sign) = out.bytes[start..].iter().position(|&byte| byte == b'+') {
                out.bytes.remove(start + sign);
            }
        }
        Scalar::Boolean(value) => out.put(if value { "true" } else { "false" }),
        Scalar::Bytes(data) => out.base64(data),
    }
}

/// With Jackson's escapes, which are in capitals and cover all that is beyond U+FFFF.
#[inline]
pub fn string(out: &mut Output, text: &str) {
    out.put("\"");
    // No early exit, so that the compiler vectorises it.
    if text.bytes().fold(0, |found, byte| found | u8::from(starts_escape(byte))) == 0 {
        out.put(text);
    } else {
        escaped(out, text);
    }
    out.put("\"");
}

#[inline(always)]
fn starts_escape(byte: u8) -> bool {
    !(0x20..0xF0).contains(&byte) | (byte == b'"') | (byte == b'\\')
}

fn escaped(out: &mut Output, mut rest: &str) {
    while let Some(at) = rest.bytes().position(starts_escape) {
        out.put(&rest[..at]);
        let mut characters = rest[at..].chars();
        match characters.next().unwrap_or_default() {
            '"' => out.put("\\\""),
            '\\' => out.put("\\\\"),
            '\n' => out.put("\\n"),
            '\r' => out.put("\\r"),
            '\t' => out.put("\\t"),
            '\x08' => out.put("\\b"),
            '\x0C' => out.put("\\f"),
            other => {
                for unit in other.encode_utf16(&mut [0; 2]) {
                    out.put(&format!("\\u{unit:04X}"));
                }
            }
        }
        rest = characters.as_str();
    }
    out.put(rest);
}
