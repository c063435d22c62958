//! The pieces of JSON text that are the same in every dialect.

use base64::{engine::general_purpose::STANDARD, Engine};

const HEX: &[u8; 16] = b"0123456789abcdef";

pub struct Output {
    pub bytes: Vec<u8>,
}

impl Output {
    #[inline(always)]
    pub fn put(&mut self, text: &str) {
        self.bytes.extend_from_slice(text.as_bytes());
    }

    pub fn integer(&mut self, number: impl itoa::Integer) {
        self.put(itoa::Buffer::new().format(number));
    }

    pub fn hex(&mut self, data: &[u8]) {
        self.bytes.reserve(2 * data.len());
        for &byte in data {
            self.bytes.extend_from_slice(&[HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 15)]]);
        }
    }

    pub fn base64(&mut self, data: &[u8]) {
        self.put(&STANDARD.encode(data));
    }

    /// Digits with a decimal point after the first `whole` of them, unless that is all of them.
    pub fn pointed(&mut self, digits: &str, whole: usize) {
        self.put(&digits[..whole]);
        if whole < digits.len() {
            self.put(".");
            self.put(&digits[whole..]);
        }
    }

    /// The shortest digits that read back as this finite double, laid out as Python's `repr` does.
    pub fn double(&mut self, number: f64) {
        let mut buffer = ryu::Buffer::new();
        let text = buffer.format_finite(number.abs());
        if number.is_sign_negative() {
            self.put("-");
        }
        if number == 0.0 || (1e-4..1e16).contains(&number.abs()) {
            self.put(text);
        } else if let Some((digits, exponent)) = text.split_once('e') {
            let (sign, size) = exponent.strip_prefix('-').map_or(('+', exponent), |size| ('-', size));
            self.put(&format!("{digits}E{sign}{size:0>2}"));
        } else {
            // Ryu keeps to positional notation for one more power of ten than Python does.
            self.pointed(text.trim_start_matches(['0', '.']), 1);
            self.put("E-05");
        }
    }

    /// The same digits as Java lays them out, with the sign that MongoDB's driver gives an exponent.
    pub fn java_double(&mut self, number: f64) {
        let mut buffer = ryu::Buffer::new();
        let size = number.abs();
        if size == 0.0 || (1e-3..1e7).contains(&size) {
            return self.put(buffer.format_finite(number));
        }
        let (mut digits, mut exponent) = scientific(buffer.format_finite(size));
        if digits.len() == 1 {
            // Java writes two digits at least, and takes the nearest two: 4.9E-324.
            (digits, exponent) = scientific(&format!("{size:.1e}"));
        }
        if number < 0.0 {
            self.put("-");
        }
        self.pointed(&format!("{digits:0<2}"), 1);
        self.put(if exponent < 0 { "E" } else { "E+" });
        self.integer(exponent);
    }

    /// Writes a JSON string, or nothing and returns false if `data` is not UTF-8.
    #[inline(always)]
    pub fn quoted(&mut self, data: &[u8]) -> bool {
        if is_ordinary(data) {
            self.bytes.push(b'"');
            self.bytes.extend_from_slice(data);
            self.bytes.push(b'"');
            return true;
        }
        std::str::from_utf8(data).map(|text| self.escaped(text)).is_ok()
    }

    pub fn escaped(&mut self, text: &str) {
        self.put("\"");
        let mut rest = text.as_bytes();
        while let Some(at) = rest.iter().position(|&byte| needs_escape(byte)) {
            self.bytes.extend_from_slice(&rest[..at]);
            match rest[at] {
                b'"' => self.put("\\\""),
                b'\\' => self.put("\\\\"),
                b'\n' => self.put("\\n"),
                b'\r' => self.put("\\r"),
                b'\t' => self.put("\\t"),
                0x08 => self.put("\\b"),
                0x0C => self.put("\\f"),
                control => {
                    self.put("\\u00");
                    self.hex(&[control]);
                }
            }
            rest = &rest[at + 1..];
        }
        self.bytes.extend_from_slice(rest);
        self.put("\"");
    }
}

/// The significant digits of a positive number, and the power of ten of the first.
fn scientific(text: &str) -> (String, i32) {
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = [whole, fraction].concat();
    let digits = all.trim_start_matches('0');
    let exponent = exponent.parse().unwrap_or(0) + digits.len() as i32 - fraction.len() as i32 - 1;
    (digits.trim_end_matches('0').to_owned(), exponent)
}

#[inline(always)]
fn needs_escape(byte: u8) -> bool {
    (byte < 0x20) | (byte == b'"') | (byte == b'\\')
}

/// Whether this is ASCII with nothing to escape. No early exit, so that the compiler vectorises it.
#[inline(always)]
fn is_ordinary(data: &[u8]) -> bool {
    data.iter().fold(0, |found, &byte| found | u8::from(needs_escape(byte) | (byte >= 0x80))) == 0
}
