//! Walks raw BSON, checking every length against the bytes that are there.

use std::fmt;

pub const DOUBLE: u8 = 0x01;
pub const STRING: u8 = 0x02;
pub const DOCUMENT: u8 = 0x03;
pub const ARRAY: u8 = 0x04;
pub const BINARY: u8 = 0x05;
pub const UNDEFINED: u8 = 0x06;
pub const OBJECT_ID: u8 = 0x07;
pub const BOOL: u8 = 0x08;
pub const DATE: u8 = 0x09;
pub const NULL: u8 = 0x0A;
pub const REGEX: u8 = 0x0B;
pub const DB_POINTER: u8 = 0x0C;
pub const CODE: u8 = 0x0D;
pub const SYMBOL: u8 = 0x0E;
pub const CODE_WITH_SCOPE: u8 = 0x0F;
pub const INT32: u8 = 0x10;
pub const TIMESTAMP: u8 = 0x11;
pub const INT64: u8 = 0x12;
pub const DECIMAL: u8 = 0x13;
pub const MAX_KEY: u8 = 0x7F;
pub const MIN_KEY: u8 = 0xFF;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Error {
    Length,
    UnknownType,
    Boolean,
    TooDeep,
    NoArray,
    NotDocuments,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Length => "malformed BSON: a value does not end where its length says",
            Self::UnknownType => "malformed BSON: an element has an unknown type",
            Self::Boolean => "malformed BSON: a boolean is neither 0 nor 1",
            Self::TooDeep => "malformed BSON: more than 256 levels of nesting",
            Self::NoArray => "there is no array at that path",
            Self::NotDocuments => "the array holds something other than documents",
        })
    }
}

impl std::error::Error for Error {}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub kind: u8,
    pub data: &'a [u8],
}

impl<'a> Value<'a> {
    pub fn document(data: &'a [u8]) -> Self {
        Self { kind: DOCUMENT, data }
    }
}

/// The elements of one document that are still to be read.
pub struct Elements<'a>(&'a [u8]);

impl<'a> Elements<'a> {
    pub fn of(document: &'a [u8]) -> Result<Self> {
        match document {
            [_, _, _, _, body @ .., 0] if length(document)? == document.len() => Ok(Self(body)),
            _ => Err(Error::Length),
        }
    }

    /// The next name and value, or `None` at the end.
    #[inline(always)]
    pub fn read(&mut self) -> Result<Option<(&'a [u8], Value<'a>)>> {
        let Some((&kind, rest)) = self.0.split_first() else {
            return Ok(None);
        };
        let (name, rest) = until_nul(rest)?;
        let (data, rest) = cut(rest, size(kind, rest)?)?;
        self.0 = rest;
        Ok(Some((name, Value { kind, data })))
    }
}

#[inline(always)]
fn size(kind: u8, data: &[u8]) -> Result<usize> {
    Ok(match kind {
        UNDEFINED | NULL | MIN_KEY | MAX_KEY => 0,
        BOOL => 1,
        INT32 => 4,
        DOUBLE | DATE | TIMESTAMP | INT64 => 8,
        OBJECT_ID => 12,
        DECIMAL => 16,
        DOCUMENT | ARRAY | CODE_WITH_SCOPE => length(data)?,
        STRING | CODE | SYMBOL => length(data)?.saturating_add(4),
        BINARY => length(data)?.saturating_add(5),
        DB_POINTER => length(data)?.saturating_add(16),
        REGEX => data.len() - until_nul(until_nul(data)?.1)?.1.len(),
        _ => return Err(Error::UnknownType),
    })
}

/// The first field of that name, as MongoDB reads it. The rest of the document is checked too.
pub fn field<'a>(document: &'a [u8], wanted: &[u8]) -> Result<Option<Value<'a>>> {
    let mut elements = Elements::of(document)?;
    let mut found = None;
    while let Some((name, value)) = elements.read()? {
        if found.is_none() && name == wanted {
            found = Some(value);
        }
    }
    Ok(found)
}

pub fn descend<'a>(mut found: Option<Value<'a>>, path: &[String]) -> Result<Option<Value<'a>>> {
    for name in path {
        found = match found {
            Some(Value { kind: DOCUMENT, data }) => field(data, name.as_bytes())?,
            _ => return Ok(None),
        };
    }
    Ok(found)
}

pub fn fixed<const N: usize>(data: &[u8]) -> Result<[u8; N]> {
    data.first_chunk().copied().ok_or(Error::Length)
}

pub fn length(data: &[u8]) -> Result<usize> {
    Ok(u32::from_le_bytes(fixed(data)?) as usize)
}

pub fn cut(data: &[u8], at: usize) -> Result<(&[u8], &[u8])> {
    data.split_at_checked(at).ok_or(Error::Length)
}

/// What is before the first NUL, and what is after it.
#[inline(always)]
pub fn until_nul(data: &[u8]) -> Result<(&[u8], &[u8])> {
    let end = data.iter().position(|&byte| byte == 0).ok_or(Error::Length)?;
    Ok((&data[..end], &data[end + 1..]))
}

/// The content of the string that `data` starts with, and what follows it.
pub fn string(data: &[u8]) -> Result<(&[u8], &[u8])> {
    match cut(cut(data, 4)?.1, length(data)?)? {
        ([content @ .., 0], rest) => Ok((content, rest)),
        _ => Err(Error::Length),
    }
}

/// The subtype and the content. Subtype 2 states its length a second time.
pub fn binary(data: &[u8]) -> Result<(u8, &[u8])> {
    match cut(data, 4)?.1 {
        [2, rest @ ..] if length(rest)? == rest.len() - 4 => Ok((2, &rest[4..])),
        [2, ..] | [] => Err(Error::Length),
        [subtype, content @ ..] => Ok((*subtype, content)),
    }
}

pub fn boolean(data: &[u8]) -> Result<bool> {
    match data {
        [0] => Ok(false),
        [1] => Ok(true),
        _ => Err(Error::Boolean),
    }
}
