//! Strings and numbers as Kafka Connect's JsonConverter writes them.

use crate::spelling::special_name;
use crate::text::Output;

/// Jackson's escapes are in capitals, and cover all that is beyond U+FFFF.
pub fn string(text: &str, out: &mut Output) {
    let is_escaped = |byte: u8| !(0x20..0xF0).contains(&byte) | (byte == b'"') | (byte == b'\\');
    out.put("\"");
    let mut rest = text;
    // No early exit, so that the compiler vectorises it.
    if text.bytes().fold(0, |found, byte| found | u8::from(is_escaped(byte))) != 0 {
        while let Some(at) = rest.bytes().position(is_escaped) {
            out.put(&rest[..at]);
            let mut characters = rest[at..].chars();
            characters.next().into_iter().for_each(|character| escape(character, out));
            rest = characters.as_str();
        }
    }
    out.put(rest);
    out.put("\"");
}

fn escape(character: char, out: &mut Output) {
    match character {
        '"' => out.put("\\\""),
        '\\' => out.put("\\\\"),
        '\n' => out.put("\\n"),
        '\r' => out.put("\\r"),
        '\t' => out.put("\\t"),
        '\x08' => out.put("\\b"),
        '\x0C' => out.put("\\f"),
        _ => character.encode_utf16(&mut [0; 2]).iter().for_each(|unit| out.put(&format!("\\u{unit:04X}"))),
    }
}

pub fn double(number: f64, out: &mut Output) {
    if !number.is_finite() {
        return string(special_name(number), out);
    }
    let from = out.bytes.len();
    out.java_double(number);
    if let Some(at) = out.bytes[from..].iter().position(|&byte| byte == b'+') {
        out.bytes.remove(from + at);
    }
}

/// A float's digits are few enough to be the shortest of the double that they spell.
pub fn float(number: f32, out: &mut Output) {
    // Java takes the nearest two digits where one would do: 1.4E-45.
    let two = format!("{number:.1e}");
    let mut buffer = ryu::Buffer::new();
    let digits = if two.parse() == Ok(number) { &two } else { buffer.format(number) };
    double(digits.parse().unwrap_or(number.into()), out);
}
