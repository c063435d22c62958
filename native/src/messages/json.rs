//! Extended JSON to BSON. Whatever is wrong or unusual is declined, and left to Python's reader and its errors.

use std::ops::Range;

use super::{close, open, set_length, wrappers, Documents};
use crate::bson::{self, Value};

const DEEPEST: usize = 150;
/// Up to so many names, comparing each pair is quicker than sorting.
const FEW_NAMES: usize = 16;

pub fn read(texts: &[&[u8]]) -> Documents {
    let size: usize = texts.iter().map(|text| text.len()).sum();
    let mut reader =
        Reader { rest: "", out: Vec::with_capacity(size + size / 4), names: vec![], typed: vec![] };
    let places = texts.iter().map(|text| reader.document(text)).collect();
    Documents { bytes: reader.out, places }
}

struct Reader<'a> {
    rest: &'a str,
    out: Vec<u8>,
    /// Where in `out` the names of the open objects are.
    names: Vec<Range<usize>>,
    /// The value that replaces a wrapper.
    typed: Vec<u8>,
}

impl<'a> Reader<'a> {
    fn document(&mut self, text: &'a [u8]) -> Option<Range<usize>> {
        let start = self.out.len();
        self.rest = std::str::from_utf8(text).ok()?;
        self.names.clear();
        if self.value(0) == Some(bson::DOCUMENT) && self.peek().is_none() {
            return Some(start..self.out.len());
        }
        self.out.truncate(start);
        None
    }

    /// Writes the next value, and returns its type.
    fn value(&mut self, depth: usize) -> Option<u8> {
        match self.peek()? {
            b'"' => {
                let start = open(&mut self.out);
                self.string()?;
                self.out.push(0);
                let length = self.out.len() - start - 4;
                set_length(&mut self.out, start, length).map(|()| bson::STRING)
            }
            b'{' if depth < DEEPEST => self.object(depth + 1),
            b'[' if depth < DEEPEST => self.array(depth + 1),
            b't' => self.word("true", &[1], bson::BOOL),
            b'f' => self.word("false", &[0], bson::BOOL),
            b'n' => self.word("null", &[], bson::NULL),
            _ => self.number(),
        }
    }

    fn object(&mut self, depth: usize) -> Option<u8> {
        let (start, first_name) = (open(&mut self.out), self.names.len());
        let mut last = None;
        self.expect(b'{')?;
        while self.expect(b'}').is_none() {
            if last.is_some() {
                self.expect(b',')?;
            }
            let kind_at = self.out.len();
            self.out.push(0);
            self.name()?;
            self.expect(b':')?;
            let value_at = self.out.len();
            let kind = self.value(depth)?;
            self.out[kind_at] = kind;
            last = Some((kind, value_at));
        }
        if let ([name], Some((kind, value_at))) = (&self.names[first_name..], last) {
            if let Some(unwrap) = wrappers::named(&self.out[name.clone()]) {
                self.typed.clear();
                let kind = unwrap(Value { kind, data: &self.out[value_at..] }, &mut self.typed)?;
                self.out.truncate(start);
                self.out.extend_from_slice(&self.typed);
                self.names.truncate(first_name);
                return Some(kind);
            }
        }
        if has_repeats(&self.out, &mut self.names[first_name..]) {
            return None;
        }
        self.names.truncate(first_name);
        close(&mut self.out, start).map(|()| bson::DOCUMENT)
    }

    fn array(&mut self, depth: usize) -> Option<u8> {
        let (start, mut count) = (open(&mut self.out), 0usize);
        self.expect(b'[')?;
        while self.expect(b']').is_none() {
            if count > 0 {
                self.expect(b',')?;
            }
            let kind_at = self.out.len();
            self.out.push(0);
            self.out.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
            self.out.push(0);
            self.out[kind_at] = self.value(depth)?;
            count += 1;
        }
        close(&mut self.out, start).map(|()| bson::ARRAY)
    }

    #[inline(always)]
    fn name(&mut self) -> Option<()> {
        let start = self.out.len();
        let escaped = self.string()?;
        let name = &self.out[start..];
        // Whether Python takes an escaped `$` for a wrapper's depends on the rest of the text.
        if escaped && (name.contains(&0) || name.starts_with(b"$")) {
            return None;
        }
        self.names.push(start..self.out.len());
        self.out.push(0);
        Some(())
    }

    /// Writes a string's content, and returns whether it had an escape.
    #[inline(always)]
    fn string(&mut self) -> Option<bool> {
        self.expect(b'"')?;
        let mut escaped = false;
        loop {
            let plain = self.take(plain_length(self.rest.as_bytes()))?;
            self.out.extend_from_slice(plain.as_bytes());
            match self.take(1)? {
                "\"" => return Some(escaped),
                "\\" => self.escape()?,
                _ => return None,
            }
            escaped = true;
        }
    }

    fn escape(&mut self) -> Option<()> {
        let character = match self.take(1)?.as_bytes()[0] {
            same @ (b'"' | b'\\' | b'/') => same.into(),
            b'b' => '\x08',
            b'f' => '\x0C',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            b'u' => match self.code_unit()? {
                high @ 0xD800..0xDC00 => {
                    self.rest = self.rest.strip_prefix("\\u")?;
                    char::decode_utf16([high, self.code_unit()?]).next()?.ok()?
                }
                unit => char::from_u32(unit.into())?,
            },
            _ => return None,
        };
        self.out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        Some(())
    }

    fn code_unit(&mut self) -> Option<u16> {
        self.take(4)?.chars().try_fold(0, |unit, digit| Some(unit << 4 | digit.to_digit(16)? as u16))
    }

    fn number(&mut self) -> Option<u8> {
        let text = self.rest.as_bytes();
        let past_digits = |from: usize| {
            let count = text.get(from..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
            (count > 0).then_some(from + count)
        };
        let first = usize::from(text.first() == Some(&b'-'));
        let whole = if text.get(first) == Some(&b'0') { first + 1 } else { past_digits(first)? };
        let mut end = whole;
        if text.get(end) == Some(&b'.') {
            end = past_digits(end + 1)?;
        }
        if matches!(text.get(end), Some(b'e' | b'E')) {
            end = past_digits(end + 1 + usize::from(matches!(text.get(end + 1), Some(b'+' | b'-'))))?;
        }
        let digits = self.take(end)?;
        if end == whole {
            return Some(wrappers::narrowest(digits.parse().ok()?, &mut self.out));
        }
        self.out.extend_from_slice(&digits.parse::<f64>().ok()?.to_le_bytes());
        Some(bson::DOUBLE)
    }

    fn word(&mut self, word: &str, data: &[u8], kind: u8) -> Option<u8> {
        self.rest = self.rest.strip_prefix(word)?;
        self.out.extend_from_slice(data);
        Some(kind)
    }

    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.rest.as_bytes().first()? {
                b' ' | b'\n' | b'\r' | b'\t' => self.take(1)?,
                byte => return Some(byte),
            };
        }
    }

    #[inline(always)]
    fn expect(&mut self, wanted: u8) -> Option<()> {
        if self.peek()? != wanted {
            return None;
        }
        self.take(1).map(drop)
    }

    #[inline(always)]
    fn take(&mut self, count: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(count)?;
        self.rest = rest;
        Some(taken)
    }
}

/// How many bytes come before the first quote, backslash or control character. It looks at eight at a time.
#[inline(always)]
fn plain_length(text: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // Sets the top bit of the first byte that is below the limit, and of none before it.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let mut at = 0;
    while let Some(chunk) = text[at..].first_chunk() {
        let word = u64::from_le_bytes(*chunk);
        match below(word, 0x20) | equal(word, b'"') | equal(word, b'\\') {
            0 => at += 8,
            found => return at + found.trailing_zeros() as usize / 8,
        }
    }
    at + text[at..].iter().take_while(|&&byte| byte >= 0x20 && byte != b'"' && byte != b'\\').count()
}

fn has_repeats(out: &[u8], names: &mut [Range<usize>]) -> bool {
    let text = |name: &Range<usize>| &out[name.clone()];
    if names.len() <= FEW_NAMES {
        return (1..names.len())
            .any(|at| names[..at].iter().any(|earlier| text(earlier) == text(&names[at])));
    }
    names.sort_unstable_by_key(text);
    names.windows(2).any(|pair| text(&pair[0]) == text(&pair[1]))
}
