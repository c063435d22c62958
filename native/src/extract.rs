//! Turns a batch of documents into a table of cells.

use std::ops::Range;

use crate::bson::{self, fixed, Elements, Error, Result, Value};
use crate::java::{self, Mode};
use crate::spelling::{Dialect, Speller};
use crate::text::Output;

/// `mongezium/codec/style.py` says what each one gives.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Text,
    Int,
    Type,
    Raw,
    Relaxed,
    Canonical,
    Plain,
    Key,
    DocumentKey,
    Damaged,
    Java(java::Dialect),
}

impl Style {
    /// In the order of their numbers in Python.
    pub const ALL: [Self; 22] = [
        Self::Text,
        Self::Int,
        Self::Type,
        Self::Raw,
        Self::Relaxed,
        Self::Canonical,
        Self::Plain,
        Self::Key,
        Self::DocumentKey,
        Self::Damaged,
        Self::Java(java::Dialect { mode: Mode::Strict, spaced: true, quoted: false }),
        Self::Java(java::Dialect { mode: Mode::Relaxed, spaced: true, quoted: false }),
        Self::Java(java::Dialect { mode: Mode::Extended, spaced: true, quoted: false }),
        Self::Java(java::Dialect { mode: Mode::Simplified, spaced: true, quoted: false }),
        Self::Java(java::Dialect { mode: Mode::Strict, spaced: false, quoted: false }),
        Self::Java(java::Dialect { mode: Mode::Relaxed, spaced: false, quoted: false }),
        Self::Java(java::Dialect { mode: Mode::Strict, spaced: true, quoted: true }),
        Self::Java(java::Dialect { mode: Mode::Relaxed, spaced: true, quoted: true }),
        Self::Java(java::Dialect { mode: Mode::Extended, spaced: true, quoted: true }),
        Self::Java(java::Dialect { mode: Mode::Simplified, spaced: true, quoted: true }),
        Self::Java(java::Dialect { mode: Mode::Strict, spaced: false, quoted: true }),
        Self::Java(java::Dialect { mode: Mode::Relaxed, spaced: false, quoted: true }),
    ];
}

pub struct Column {
    pub path: Vec<String>,
    pub style: Style,
}

pub enum Cell<'a> {
    None,
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    /// Not yet checked for UTF-8.
    Text(&'a [u8]),
    /// A part of `Table::bytes`.
    Bytes(Range<usize>),
}

pub struct Table<'a> {
    /// Row after row.
    pub cells: Vec<Cell<'a>>,
    pub bytes: Vec<u8>,
}

/// The documents of the array at `path`.
pub fn split<'a>(document: &'a [u8], path: &[String]) -> Result<Vec<&'a [u8]>> {
    let Some(Value { kind: bson::ARRAY, data }) = bson::descend(Some(Value::document(document)), path)?
    else {
        return Err(Error::NoArray);
    };
    let mut elements = Elements::of(data)?;
    let mut documents = Vec::new();
    while let Some((_, value)) = elements.read()? {
        if value.kind != bson::DOCUMENT {
            return Err(Error::NotDocuments);
        }
        documents.push(value.data);
    }
    Ok(documents)
}

pub fn extract<'a>(documents: &[&'a [u8]], columns: &[Column]) -> Result<Table<'a>> {
    let mut cells = Vec::with_capacity(documents.len() * columns.len());
    let mut out = Output { bytes: Vec::with_capacity(expected_size(documents, columns)) };
    let mut starts = vec![None; columns.len()];
    for document in documents {
        find_starts(document, columns, &mut starts)?;
        let mut damaged = false;
        for (column, &start) in columns.iter().zip(&starts) {
            cells.push(if column.style == Style::Damaged {
                Cell::Bool(damaged)
            } else if let Some(value) = bson::descend(start, column.path.get(1..).unwrap_or_default())? {
                cell(value, column.style, &mut out, &mut damaged)?
            } else {
                Cell::None
            });
        }
    }
    Ok(Table { cells, bytes: out.bytes })
}

/// Room enough that the output is seldom moved; pages that stay untouched cost no memory.
fn expected_size(documents: &[&[u8]], columns: &[Column]) -> usize {
    let halves = columns.iter().map(|column| match column.style {
        Style::Relaxed | Style::Canonical | Style::Plain => 3,
        Style::Java(_) => 4,
        _ => 0,
    });
    documents.iter().map(|document| document.len()).sum::<usize>() / 2 * halves.max().unwrap_or(0)
}

/// Where each column's path begins, from one pass over the document's top level.
fn find_starts<'a>(document: &'a [u8], columns: &[Column], starts: &mut [Option<Value<'a>>]) -> Result<()> {
    for (column, start) in columns.iter().zip(starts.iter_mut()) {
        *start = column.path.is_empty().then_some(Value::document(document));
    }
    let mut elements = Elements::of(document)?;
    while let Some((name, value)) = elements.read()? {
        for (column, start) in columns.iter().zip(starts.iter_mut()) {
            if start.is_none() && column.path.first().is_some_and(|first| first.as_bytes() == name) {
                *start = Some(value);
            }
        }
    }
    Ok(())
}

pub(crate) fn cell<'a>(
    value: Value<'a>,
    style: Style,
    out: &mut Output,
    damaged: &mut bool,
) -> Result<Cell<'a>> {
    let from = out.bytes.len();
    let mut spell = |dialect| Speller { out, dialect, damaged }.value(value, 0);
    match (style, value.kind) {
        (Style::Text, bson::STRING) => return Ok(Cell::Text(bson::string(value.data)?.0)),
        (Style::Int, _) => return integer(value),
        (Style::Type, kind) => return Ok(Cell::Signed(kind.into())),
        (Style::Raw, kind) => {
            out.bytes.push(kind);
            out.bytes.extend_from_slice(value.data);
        }
        (_, bson::NULL) => return Ok(Cell::None),
        (Style::Relaxed, _) => spell(Dialect::Relaxed)?,
        (Style::Canonical, _) => spell(Dialect::Canonical)?,
        (Style::Plain, _) => spell(Dialect::Plain)?,
        (Style::Java(dialect), _) => java::spell(value, dialect, out, damaged)?,
        (Style::DocumentKey, bson::DOCUMENT) if !has_only_id(value.data)? => spell(Dialect::Key)?,
        (Style::Key | Style::DocumentKey, bson::DOCUMENT) => match bson::field(value.data, b"_id")? {
            Some(id) => id_key(id, Speller { out, dialect: Dialect::Key, damaged })?,
            None => return Ok(Cell::None),
        },
        _ => return Ok(Cell::None),
    }
    Ok(Cell::Bytes(from..out.bytes.len()))
}

fn integer(Value { kind, data }: Value) -> Result<Cell> {
    Ok(match kind {
        bson::BOOL => Cell::Signed(bson::boolean(data)?.into()),
        bson::INT32 => Cell::Signed(i32::from_le_bytes(fixed(data)?).into()),
        bson::INT64 | bson::DATE => Cell::Signed(i64::from_le_bytes(fixed(data)?)),
        bson::TIMESTAMP => Cell::Unsigned(u64::from_le_bytes(fixed(data)?)),
        _ => Cell::None,
    })
}

fn has_only_id(document: &[u8]) -> Result<bool> {
    let mut elements = Elements::of(document)?;
    Ok(matches!(elements.read()?, Some((b"_id", _))) && elements.read()?.is_none())
}

fn id_key(id: Value, mut speller: Speller) -> Result<()> {
    if id.kind == bson::OBJECT_ID {
        return speller.value(id, 1);
    }
    speller.out.put(r#"{"_id":"#);
    speller.value(id, 1)?;
    speller.out.put("}");
    Ok(())
}
