//! JsonConverter's payload as AvroConverter writes the same value. The reference is `connect_value.py`.
//!
//! It reads only JSON as JsonConverter writes it, with no spaces and every field in its place, and declines any other.

use base64::{engine::general_purpose::STANDARD, Engine};

use crate::avro;

pub struct Schema {
    pub kind: Kind,
    /// The union's branch for a value, unless the value is required.
    pub present: Option<u8>,
    /// The branch for null, unless null is an error or stands for a default.
    pub null: Option<u8>,
}

pub enum Kind {
    Integer,
    Double,
    Boolean,
    String,
    Bytes,
    Array(Box<Schema>),
    /// Each field has its name as JSON, with the colon.
    Struct(Vec<(Vec<u8>, Schema)>),
}

/// It nests no deeper than the schema does.
pub fn write(out: &mut Vec<u8>, schema: &Schema, payload: &[u8]) -> Option<()> {
    let mut reader = Reader { rest: std::str::from_utf8(payload).ok()?, out };
    reader.value(schema)?;
    reader.rest.is_empty().then_some(())
}

struct Reader<'a> {
    rest: &'a str,
    out: &'a mut Vec<u8>,
}

impl<'a> Reader<'a> {
    fn value(&mut self, schema: &Schema) -> Option<()> {
        if self.skip(b"null").is_some() {
            self.out.push(schema.null?);
            return Some(());
        }
        self.out.extend(schema.present);
        match &schema.kind {
            Kind::Integer => {
                let number = self.word().parse().ok()?;
                avro::long(self.out, number);
            }
            Kind::Double => {
                let number = self.double()?;
                self.out.extend_from_slice(&number.to_le_bytes());
            }
            Kind::Boolean => {
                let word = self.word();
                self.out.push(word.parse::<bool>().ok()?.into());
            }
            Kind::String => {
                let text = self.string()?;
                avro::bytes(self.out, text.as_bytes());
            }
            Kind::Bytes => {
                let data = STANDARD.decode(self.string()?.as_bytes()).ok()?;
                avro::bytes(self.out, &data);
            }
            Kind::Array(item) => self.array(item)?,
            Kind::Struct(fields) => {
                self.skip(b"{")?;
                for (place, (name, field)) in fields.iter().enumerate() {
                    if place > 0 {
                        self.skip(b",")?;
                    }
                    self.skip(name)?;
                    self.value(field)?;
                }
                self.skip(b"}")?;
            }
        }
        Some(())
    }

    fn array(&mut self, item: &Schema) -> Option<()> {
        self.skip(b"[")?;
        let (start, mut count) = (self.out.len(), 0);
        while self.skip(b"]").is_none() {
            if count > 0 {
                self.skip(b",")?;
            }
            self.value(item)?;
            count += 1;
        }
        if count > 0 {
            // The count goes before the items.
            let end = self.out.len();
            avro::long(self.out, count);
            let width = self.out.len() - end;
            self.out[start..].rotate_right(width);
        }
        self.out.push(0);
        Some(())
    }

    #[inline(always)]
    fn skip(&mut self, expected: &[u8]) -> Option<()> {
        self.rest.as_bytes().starts_with(expected).then_some(())?;
        self.rest = self.rest.get(expected.len()..)?;
        Some(())
    }

    /// All up to the end of a value that has nothing inside it.
    fn word(&mut self) -> &'a str {
        let end = self.rest.bytes().position(|byte| matches!(byte, b',' | b']' | b'}'));
        let word;
        (word, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        word
    }

    fn double(&mut self) -> Option<f64> {
        match self.word() {
            "\"NaN\"" => Some(f64::from_bits(0x7FF8 << 48)),
            "\"Infinity\"" => Some(f64::INFINITY),
            "\"-Infinity\"" => Some(f64::NEG_INFINITY),
            digits if digits.contains('.') => digits.parse().ok(),
            _ => None,
        }
    }

    fn string(&mut self) -> Option<std::borrow::Cow<'a, str>> {
        self.skip(b"\"")?;
        let mut text = String::new();
        loop {
            let run;
            (run, self.rest) = self.rest.split_at(quote_or_escape(self.rest.as_bytes())?);
            if self.skip(b"\"").is_some() {
                return Some(if text.is_empty() { run.into() } else { (text + run).into() });
            }
            text.push_str(run);
            text.push(self.escape()?);
        }
    }

    fn escape(&mut self) -> Option<char> {
        let character = match self.rest.as_bytes().get(1)? {
            b'u' => {
                let first = self.unit()?;
                let second = || self.unit();
                let units = std::iter::once(first).chain(std::iter::from_fn(second));
                return char::from_u32(first.into()).or_else(|| char::decode_utf16(units).next()?.ok());
            }
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            b'b' => '\x08',
            b'f' => '\x0C',
            &itself @ (b'"' | b'\\' | b'/') => itself.into(),
            _ => return None,
        };
        self.rest = self.rest.get(2..)?;
        Some(character)
    }

    fn unit(&mut self) -> Option<u16> {
        self.skip(b"\\u")?;
        let digits;
        (digits, self.rest) = self.rest.split_at_checked(4)?;
        u16::from_str_radix(digits, 16).ok()
    }
}

fn quote_or_escape(text: &[u8]) -> Option<usize> {
    let is_wanted = |byte: &u8| (*byte == b'"') | (*byte == b'\\');
    // No early exit within a chunk, so that the compiler vectorises it.
    let clear = text
        .chunks_exact(16)
        .take_while(|chunk| !chunk.iter().fold(false, |any, byte| any | is_wanted(byte)));
    let start = 16 * clear.count();
    Some(start + text[start..].iter().position(is_wanted)?)
}
