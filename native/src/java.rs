//! JSON as MongoDB's Java driver writes it. `mongezium/codec/java.py` must give the same bytes.

use crate::bson::{self, cut, fixed, Elements, Error, Result, Value};
use crate::calendar::write_java_iso;
use crate::decimal::Decimal;
use crate::java_escapes::is_escaped;
use crate::spelling::{special_name, MAX_DEPTH, YEAR_10000_MS};
use crate::text::Output;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Strict,
    Relaxed,
    Extended,
    Simplified,
}
use Mode::{Extended, Simplified, Strict};

#[derive(Clone, Copy, PartialEq)]
pub struct Dialect {
    pub mode: Mode,
    /// Whether a space follows each comma.
    pub spaced: bool,
    /// Whether the text is written as one JSON string.
    pub quoted: bool,
}

pub fn spell(value: Value, dialect: Dialect, out: &mut Output, damaged: &mut bool) -> Result<()> {
    let Dialect { mode, spaced, quoted } = dialect;
    if !quoted {
        return Speller::<false> { out, mode, spaced, damaged }.value(value, 0);
    }
    out.put("\"");
    Speller::<true> { out, mode, spaced, damaged }.value(value, 0)?;
    out.put("\"");
    Ok(())
}

/// The driver escapes every control character, so quoting its text changes only quotes and backslashes.
struct Speller<'a, const QUOTED: bool> {
    out: &'a mut Output,
    mode: Mode,
    spaced: bool,
    damaged: &'a mut bool,
}

impl<const QUOTED: bool> Speller<'_, QUOTED> {
    const QUOTE: &'static str = if QUOTED { "\\\"" } else { "\"" };
    const BACKSLASH: &'static str = if QUOTED { "\\\\" } else { "\\" };

    fn value(&mut self, Value { kind, data }: Value, depth: usize) -> Result<()> {
        match kind {
            bson::DOCUMENT | bson::ARRAY => self.container(kind == bson::ARRAY, data, depth)?,
            bson::STRING => self.text(bson::string(data)?.0),
            bson::DOUBLE => self.double(f64::from_le_bytes(fixed(data)?)),
            bson::INT32 => self.int32(i32::from_le_bytes(fixed(data)?)),
            bson::INT64 => self.int64(i64::from_le_bytes(fixed(data)?)),
            bson::DECIMAL => self.decimal(Decimal::read(fixed(data)?)),
            bson::OBJECT_ID => self.object_id(data),
            bson::BOOL => self.out.put(if bson::boolean(data)? { "true" } else { "false" }),
            bson::NULL => self.out.put("null"),
            bson::DATE => self.date(i64::from_le_bytes(fixed(data)?)),
            bson::BINARY => self.binary(bson::binary(data)?),
            bson::TIMESTAMP => self.timestamp(u64::from_le_bytes(fixed(data)?)),
            bson::REGEX => self.regex(data)?,
            bson::SYMBOL => {
                let name = bson::string(data)?.0;
                self.wrap_unless(self.mode == Simplified, "$symbol", |this| this.text(name));
            }
            bson::CODE => {
                let code = bson::string(data)?.0;
                self.wrap("$code", |this| this.text(code));
            }
            bson::CODE_WITH_SCOPE => {
                let (code, scope) = bson::string(cut(data, 4)?.1)?;
                self.wrap("$code", |this| {
                    this.text(code);
                    this.then("$scope").container(false, scope, depth)
                })?;
            }
            bson::DB_POINTER => self.db_pointer(bson::string(data)?),
            bson::UNDEFINED => self.wrap("$undefined", |this| this.out.put("true")),
            bson::MIN_KEY => self.wrap("$minKey", |this| this.out.put("1")),
            bson::MAX_KEY => self.wrap("$maxKey", |this| this.out.put("1")),
            _ => return Err(Error::UnknownType),
        }
        Ok(())
    }

    fn container(&mut self, is_array: bool, data: &[u8], depth: usize) -> Result<()> {
        if depth >= MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        let mut elements = Elements::of(data)?;
        self.out.bytes.push(if is_array { b'[' } else { b'{' });
        let mut first = true;
        while let Some((name, value)) = elements.read()? {
            if !std::mem::take(&mut first) {
                self.comma();
            }
            if !is_array {
                self.text(name);
                self.out.put(": ");
            }
            self.value(value, depth + 1)?;
        }
        self.out.bytes.push(if is_array { b']' } else { b'}' });
        Ok(())
    }

    #[inline(always)]
    fn comma(&mut self) {
        self.out.put(",");
        if self.spaced {
            self.out.put(" ");
        }
    }

    /// An object whose first member has this name. `body` writes its value, and any members after it.
    #[inline(always)]
    fn wrap<T>(&mut self, name: &str, body: impl FnOnce(&mut Self) -> T) -> T {
        self.out.put("{");
        self.string(|out| out.put(name));
        self.out.put(": ");
        let result = body(self);
        self.out.put("}");
        result
    }

    #[inline(always)]
    fn wrap_unless(&mut self, bare: bool, name: &str, body: impl FnOnce(&mut Self)) {
        if bare {
            body(self)
        } else {
            self.wrap(name, body)
        }
    }

    /// Starts a further member.
    fn then(&mut self, name: &str) -> &mut Self {
        self.comma();
        self.string(|out| out.put(name));
        self.out.put(": ");
        self
    }

    /// A string whose content needs no escaping.
    #[inline(always)]
    fn string(&mut self, content: impl FnOnce(&mut Output)) {
        self.out.put(Self::QUOTE);
        content(self.out);
        self.out.put(Self::QUOTE);
    }

    #[inline(always)]
    fn text(&mut self, data: &[u8]) {
        self.out.put(Self::QUOTE);
        // No early exit, so that the compiler vectorises it.
        if data.iter().fold(0, |found, &byte| found | u8::from(needs_a_look(byte))) == 0 {
            self.out.bytes.extend_from_slice(data);
        } else if let Ok(text) = std::str::from_utf8(data) {
            self.escaped(text);
        } else {
            *self.damaged = true;
            self.escaped(&String::from_utf8_lossy(data));
        }
        self.out.put(Self::QUOTE);
    }

    fn escaped(&mut self, text: &str) {
        let mut written = 0;
        for (at, character) in text.char_indices() {
            let literal = match u16::try_from(character) {
                Ok(unit @ ..0x7F) => !needs_a_look(unit as u8),
                Ok(unit) => !is_escaped(unit),
                Err(_) => false,
            };
            if !literal {
                self.out.put(&text[written..at]);
                character.encode_utf16(&mut [0; 2]).iter().for_each(|&unit| self.escape(unit));
                written = at + character.len_utf8();
            }
        }
        self.out.put(&text[written..]);
    }

    fn escape(&mut self, unit: u16) {
        self.out.put(Self::BACKSLASH);
        match u8::try_from(unit) {
            Ok(b'"') => self.out.put(Self::QUOTE),
            Ok(b'\\') => self.out.put(Self::BACKSLASH),
            Ok(b'\n') => self.out.put("n"),
            Ok(b'\r') => self.out.put("r"),
            Ok(b'\t') => self.out.put("t"),
            Ok(0x08) => self.out.put("b"),
            Ok(0x0C) => self.out.put("f"),
            _ => {
                self.out.put("u");
                self.out.hex(&unit.to_be_bytes());
            }
        }
    }

    /// `{"wrapper": "digits"}` or the bare digits.
    #[inline(always)]
    fn number(&mut self, wrapped: bool, wrapper: &str, digits: impl FnOnce(&mut Output)) {
        if wrapped {
            self.wrap(wrapper, |this| this.string(digits))
        } else {
            digits(self.out)
        }
    }

    fn int32(&mut self, number: i32) {
        self.number(self.mode == Extended, "$numberInt", |out| out.integer(number));
    }

    fn int64(&mut self, number: i64) {
        self.number(matches!(self.mode, Strict | Extended), "$numberLong", |out| out.integer(number));
    }

    fn double(&mut self, number: f64) {
        if number.is_finite() {
            self.number(self.mode == Extended, "$numberDouble", |out| out.java_double(number));
        } else {
            self.number(self.mode != Strict, "$numberDouble", |out| out.put(special_name(number)));
        }
    }

    fn decimal(&mut self, number: Decimal) {
        self.wrap_unless(self.mode == Simplified, "$numberDecimal", |this| {
            this.string(|out| match number {
                Decimal::Finite(number) => number.write(out),
                Decimal::Special(number) => out.put(special_name(number)),
            })
        });
    }

    fn object_id(&mut self, data: &[u8]) {
        self.wrap_unless(self.mode == Simplified, "$oid", |this| this.string(|out| out.hex(data)));
    }

    fn date(&mut self, ms: i64) {
        let readable =
            self.mode == Simplified || self.mode == Mode::Relaxed && (0..YEAR_10000_MS).contains(&ms);
        self.wrap_unless(self.mode == Simplified, "$date", |this| {
            if readable {
                this.string(|out| write_java_iso(out, ms))
            } else {
                this.number(this.mode != Strict, "$numberLong", |out| out.integer(ms))
            }
        });
    }

    fn timestamp(&mut self, both: u64) {
        self.wrap("$timestamp", |this| {
            this.wrap("t", |this| {
                this.out.integer(both >> 32);
                this.then("i").out.integer(both as u32);
            })
        });
    }

    fn binary(&mut self, (subtype, data): (u8, &[u8])) {
        let members = |this: &mut Self, second| {
            this.string(|out| out.base64(data));
            this.then(second).string(|out| out.put(&format!("{subtype:02X}")));
        };
        match self.mode {
            Simplified => self.string(|out| out.base64(data)),
            Strict => self.wrap("$binary", |this| members(this, "$type")),
            _ => self.wrap("$binary", |this| this.wrap("base64", |this| members(this, "subType"))),
        }
    }

    fn regex(&mut self, data: &[u8]) -> Result<()> {
        let (pattern, rest) = bson::until_nul(data)?;
        let mut options = bson::until_nul(rest)?.0.to_vec();
        if options.is_ascii() {
            options.sort_unstable();
        }
        let members = |this: &mut Self, second| {
            this.text(pattern);
            this.then(second).text(&options);
        };
        match self.mode {
            Strict => self.wrap("$regex", |this| members(this, "$options")),
            _ => {
                self.wrap("$regularExpression", |this| this.wrap("pattern", |this| members(this, "options")))
            }
        }
        Ok(())
    }

    fn db_pointer(&mut self, (collection, id): (&[u8], &[u8])) {
        self.wrap_unless(self.mode != Extended, "$dbPointer", |this| {
            this.wrap("$ref", |this| {
                this.text(collection);
                this.then("$id").object_id(id);
            })
        });
    }
}

#[inline(always)]
fn needs_a_look(byte: u8) -> bool {
    !(0x20..0x7F).contains(&byte) | (byte == b'"') | (byte == b'\\')
}
