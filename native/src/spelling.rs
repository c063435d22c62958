//! How each BSON value is spelled in JSON. `mongezium/codec/spelling.py` must give the same bytes.

use crate::bson::{self, cut, fixed, Elements, Error, Result, Value};
use crate::calendar::write_iso;
use crate::decimal::Decimal;
use crate::text::Output;

/// MongoDB stores up to 200 levels, and a change event adds a few.
pub const MAX_DEPTH: usize = 256;
pub const YEAR_10000_MS: i64 = 253_402_300_800_000;
const TWO_TO_THE_63: f64 = -(i64::MIN as f64);
const UUID: u8 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Relaxed,
    Canonical,
    Plain,
    /// Relaxed, except that values which MongoDB holds equal have one spelling, and others never share it.
    Key,
}
use Dialect::{Canonical, Key, Plain};

pub struct Speller<'a> {
    pub out: &'a mut Output,
    pub dialect: Dialect,
    /// Set on meeting invalid UTF-8.
    pub damaged: &'a mut bool,
}

impl Speller<'_> {
    pub fn value(&mut self, Value { kind, data }: Value, depth: usize) -> Result<()> {
        match kind {
            bson::DOCUMENT | bson::ARRAY => self.container(kind == bson::ARRAY, data, depth)?,
            bson::STRING => self.text(bson::string(data)?.0),
            bson::DOUBLE => self.double(f64::from_le_bytes(fixed(data)?)),
            bson::INT32 => self.integer("$numberInt", i32::from_le_bytes(fixed(data)?).into()),
            bson::INT64 => self.integer("$numberLong", i64::from_le_bytes(fixed(data)?)),
            bson::DECIMAL => self.decimal(Decimal::read(fixed(data)?)),
            bson::OBJECT_ID => self.object_id(data),
            bson::BOOL => self.out.put(if bson::boolean(data)? { "true" } else { "false" }),
            bson::NULL => self.out.put("null"),
            bson::DATE => self.date(i64::from_le_bytes(fixed(data)?)),
            bson::BINARY => self.binary(bson::binary(data)?),
            bson::TIMESTAMP => self.timestamp(u64::from_le_bytes(fixed(data)?)),
            bson::REGEX => self.regex(data)?,
            bson::SYMBOL if self.dialect == Key => self.text(bson::string(data)?.0),
            bson::SYMBOL => self.wrapped_text("$symbol", bson::string(data)?.0),
            bson::CODE => self.wrapped_text("$code", bson::string(data)?.0),
            bson::CODE_WITH_SCOPE => self.code_with_scope(cut(data, 4)?.1, depth)?,
            bson::DB_POINTER => self.db_pointer(data)?,
            bson::UNDEFINED if self.dialect == Plain => self.out.put("null"),
            bson::UNDEFINED => self.out.put(r#"{"$undefined":true}"#),
            bson::MIN_KEY => self.out.put(r#"{"$minKey":1}"#),
            bson::MAX_KEY => self.out.put(r#"{"$maxKey":1}"#),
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
                self.out.put(",");
            }
            if !is_array {
                self.name(name);
                self.out.put(":");
            }
            self.value(value, depth + 1)?;
        }
        self.out.bytes.push(if is_array { b']' } else { b'}' });
        Ok(())
    }

    /// `{"wrapper":body}`, or the body alone in plain JSON.
    #[inline(always)]
    fn wrap(&mut self, wrapper: &str, body: impl FnOnce(&mut Self)) {
        if self.dialect == Plain {
            return body(self);
        }
        self.out.put("{\"");
        self.out.put(wrapper);
        self.out.put("\":");
        body(self);
        self.out.put("}");
    }

    /// A string whose content needs no escaping.
    #[inline(always)]
    fn string(&mut self, content: impl FnOnce(&mut Output)) {
        self.out.put("\"");
        content(self.out);
        self.out.put("\"");
    }

    #[inline(always)]
    fn wrapped_string(&mut self, wrapper: &str, content: impl FnOnce(&mut Output)) {
        self.wrap(wrapper, |this| this.string(content));
    }

    fn wrapped_text(&mut self, wrapper: &str, data: &[u8]) {
        self.wrap(wrapper, |this| this.text(data));
    }

    #[inline]
    fn text(&mut self, data: &[u8]) {
        if !self.out.quoted(data) {
            self.invalid_text(data);
        }
    }

    #[cold]
    fn invalid_text(&mut self, data: &[u8]) {
        *self.damaged = true;
        if self.dialect == Key {
            // U+FFFD would merge different ids.
            self.wrapped_string("$invalidUtf8", |out| out.hex(data));
        } else {
            self.out.escaped(&String::from_utf8_lossy(data));
        }
    }

    fn name(&mut self, data: &[u8]) {
        if self.dialect != Key {
            return self.text(data);
        }
        match std::str::from_utf8(data) {
            // A second `$` keeps a subdocument apart from the wrapper that it looks like.
            Ok(name) if name.starts_with('$') && !matches!(name, "$ref" | "$id" | "$db") => {
                self.out.escaped(&format!("${name}"));
            }
            Ok(name) => self.out.escaped(name),
            Err(_) => {
                *self.damaged = true;
                self.string(|out| {
                    out.put("$invalidUtf8:");
                    out.hex(data);
                });
            }
        }
    }

    fn object_id(&mut self, data: &[u8]) {
        self.wrapped_string("$oid", |out| out.hex(data));
    }

    fn integer(&mut self, wrapper: &str, number: i64) {
        if self.dialect == Canonical {
            self.wrapped_string(wrapper, |out| out.integer(number));
        } else {
            self.out.integer(number);
        }
    }

    fn double(&mut self, number: f64) {
        if !number.is_finite() {
            self.wrapped_string("$numberDouble", |out| out.put(special_name(number)));
        } else if self.dialect == Key
            && number.fract() == 0.0
            && (-TWO_TO_THE_63..TWO_TO_THE_63).contains(&number)
        {
            self.out.integer(number as i64);
        } else if self.dialect == Canonical {
            self.wrapped_string("$numberDouble", |out| out.double(number));
        } else {
            self.out.double(number);
        }
    }

    fn decimal(&mut self, number: Decimal) {
        match (number, self.dialect) {
            (Decimal::Special(number), Key) => self.double(number),
            (Decimal::Special(number), _) => {
                self.wrapped_string("$numberDecimal", |out| out.put(special_name(number)))
            }
            (Decimal::Finite(number), Key) => {
                let number = number.without_trailing_zeros();
                if let Some(integer) = number.as_integer() {
                    self.out.integer(integer);
                } else if let Some(double) = number.as_double() {
                    self.double(double);
                } else {
                    self.wrapped_string("$numberDecimal", |out| number.write(out));
                }
            }
            (Decimal::Finite(number), _) => self.wrapped_string("$numberDecimal", |out| number.write(out)),
        }
    }

    fn date(&mut self, ms: i64) {
        if self.dialect == Plain {
            self.string(|out| write_iso(out, ms, true));
        } else if self.dialect == Canonical || !(0..YEAR_10000_MS).contains(&ms) {
            self.wrap("$date", |this| this.wrapped_string("$numberLong", |out| out.integer(ms)));
        } else {
            self.wrapped_string("$date", |out| write_iso(out, ms, ms % 1000 != 0));
        }
    }

    fn timestamp(&mut self, both: u64) {
        self.wrap("$timestamp", |this| {
            this.out.put(r#"{"t":"#);
            this.out.integer(both >> 32);
            this.out.put(r#","i":"#);
            this.out.integer(both as u32);
            this.out.put("}");
        });
    }

    fn binary(&mut self, (subtype, data): (u8, &[u8])) {
        if self.dialect != Plain {
            self.out.put(r#"{"$binary":{"base64":""#);
            self.out.base64(data);
            self.out.put(r#"","subType":""#);
            self.out.hex(&[subtype]);
            self.out.put(r#""}}"#);
        } else if subtype == UUID && data.len() == 16 {
            self.string(|out| {
                for group in [0..4, 4..6, 6..8, 8..10] {
                    out.hex(&data[group]);
                    out.put("-");
                }
                out.hex(&data[10..]);
            });
        } else {
            self.string(|out| out.base64(data));
        }
    }

    fn regex(&mut self, data: &[u8]) -> Result<()> {
        let (pattern, rest) = bson::until_nul(data)?;
        let mut options = bson::until_nul(rest)?.0.to_vec();
        // Extended JSON sorts the options, but MongoDB compares them as they are stored.
        if options.is_ascii() && self.dialect != Key {
            options.sort_unstable();
        }
        if self.dialect == Plain {
            self.text(&[b"/", pattern, b"/", &options].concat());
        } else {
            self.out.put(r#"{"$regularExpression":{"pattern":"#);
            self.text(pattern);
            self.out.put(r#","options":"#);
            self.text(&options);
            self.out.put("}}");
        }
        Ok(())
    }

    fn code_with_scope(&mut self, data: &[u8], depth: usize) -> Result<()> {
        let (code, scope) = bson::string(data)?;
        self.out.put(r#"{"$code":"#);
        self.text(code);
        self.out.put(r#","$scope":"#);
        self.container(false, scope, depth)?;
        self.out.put("}");
        Ok(())
    }

    fn db_pointer(&mut self, data: &[u8]) -> Result<()> {
        let (collection, target) = bson::string(data)?;
        self.wrap("$dbPointer", |this| {
            this.out.put(r#"{"$ref":"#);
            this.text(collection);
            this.out.put(r#","$id":"#);
            this.object_id(target);
            this.out.put("}");
        });
        Ok(())
    }
}

pub fn special_name(number: f64) -> &'static str {
    match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}
