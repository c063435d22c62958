//! Fills the default format's templates. `mongezium/records/formats/envelope.py` makes them, and is the reference.

use std::ops::Range;

use crate::bson::{self, fixed, Elements, Value};
use crate::extract::{cell, Cell, Style};
use crate::text::Output;

const MEMBERS: [&[u8]; 11] = [
    b"operationType",
    b"_id",
    b"documentKey",
    b"fullDocumentBeforeChange",
    b"fullDocument",
    b"updateDescription",
    b"clusterTime",
    b"wallTime",
    b"lsid",
    b"txnNumber",
    b"incomplete",
];

pub struct Template {
    pub operation: String,
    pub has_before: bool,
    pub has_after: bool,
    /// The text around the two images, the description, the time, the ordinal, the session and the present time.
    pub pieces: [String; 8],
}

pub struct Plan {
    pub templates: Vec<Template>,
    pub key_style: Style,
    pub json_style: Style,
}

/// Places in the batch's bytes.
pub struct Row {
    pub template: usize,
    pub token: Range<usize>,
    pub key: Range<usize>,
    pub value: Range<usize>,
}

impl Plan {
    /// None if any event lacks an image, holds invalid UTF-8 or is otherwise unusual.
    pub fn write(&self, events: &[&[u8]], now: u64) -> Option<(Vec<Row>, Vec<u8>)> {
        let size: usize = events.iter().map(|event| event.len()).sum();
        let mut out = Output { bytes: Vec::with_capacity(size / 2 * 3) };
        let rows = events.iter().map(|event| self.row(event, now, &mut out)).collect::<Option<_>>()?;
        Some((rows, out.bytes))
    }

    fn row(&self, event: &[u8], now: u64, out: &mut Output) -> Option<Row> {
        let [operation, token, key, before, after, update, cluster, wall, session, number, None] =
            members(event)?
        else {
            return None;
        };
        let operation = bson::string(of_kind(operation, bson::STRING)?).ok()?.0;
        let template = self.templates.iter().position(|each| each.operation.as_bytes() == operation)?;
        let Template { has_before, has_after, pieces, .. } = &self.templates[template];
        let (token, key) = (spell(token?, Style::Relaxed, out)?, spell(key?, self.key_style, out)?);
        let start = out.bytes.len();
        for (piece, image, wanted) in [(&pieces[0], before, has_before), (&pieces[1], after, has_after)] {
            out.put(piece);
            match (image, wanted) {
                (_, true) => {
                    spell(image?, self.json_style, out)?;
                }
                (None | Some(Value { kind: bson::NULL, .. }), false) => out.put("null"),
                // It is not sent, and yet may be reported as damaged.
                (Some(image), false) => {
                    let unsent = spell(image, self.json_style, out)?;
                    out.bytes.truncate(unsent.start);
                    out.put("null");
                }
            }
        }
        out.put(&pieces[2]);
        if let Some(update) = update {
            out.put(r#","updateDescription":"#);
            spell(update, Some(self.json_style).filter(|&style| style != Style::Canonical)?, out)?;
        }
        out.put(&pieces[3]);
        out.integer(i64::from_le_bytes(fixed(of_kind(wall, bson::DATE)?).ok()?));
        out.put(&pieces[4]);
        out.integer(u32::from_le_bytes(fixed(of_kind(cluster, bson::TIMESTAMP)?).ok()?));
        out.put(&pieces[5]);
        if let Some(session) = session {
            out.put(r#","lsid":"#);
            spell(session, self.json_style, out)?;
            out.put(r#","txnNumber":"#);
            out.integer(i64::from_le_bytes(fixed(of_kind(number, bson::INT64)?).ok()?));
        }
        out.put(&pieces[6]);
        out.integer(now);
        out.put(&pieces[7]);
        Some(Row { template, token, key, value: start..out.bytes.len() })
    }
}

fn members(event: &[u8]) -> Option<[Option<Value<'_>>; MEMBERS.len()]> {
    let (mut found, mut elements) = ([None; MEMBERS.len()], Elements::of(event).ok()?);
    while let Some((name, value)) = elements.read().ok()? {
        if let Some(place) = MEMBERS.iter().position(|&each| each == name) {
            found[place].get_or_insert(value);
        }
    }
    Some(found)
}

fn of_kind(value: Option<Value<'_>>, kind: u8) -> Option<&[u8]> {
    value.filter(|value| value.kind == kind).map(|value| value.data)
}

fn spell(value: Value, style: Style, out: &mut Output) -> Option<Range<usize>> {
    let mut damaged = false;
    match cell(value, style, out, &mut damaged) {
        Ok(Cell::Bytes(place)) if !damaged => Some(place),
        _ => None,
    }
}
