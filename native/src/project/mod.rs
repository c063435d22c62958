//! A mapping's `fields` on raw change events, and the layout of an outbox's payload.
//!
//! `None` declines an event that is malformed or rare. The twins in `mongezium/codec/` then take it.

mod hide;
mod indent;
mod rename;
mod write;

pub use hide::{Rule, Rules};
pub use indent::indented;
pub use rename::{renamed, Rename};

use crate::bson::{self, Elements, Value};

const MAX_DEPTH: usize = 256;

type Member<'a> = (&'a [u8], Value<'a>);

/// The elements of a document or an array, if the value is of that `kind`.
fn elements(value: Value<'_>, kind: u8) -> Option<Vec<Member<'_>>> {
    let mut elements = Elements::of(value.data).ok().filter(|_| value.kind == kind)?;
    let mut found = Vec::with_capacity(16);
    while let Some(member) = elements.read().ok()? {
        found.push(member);
    }
    Some(found)
}

/// Those of a document in which no name repeats.
fn members(value: Value<'_>) -> Option<Vec<Member<'_>>> {
    elements(value, bson::DOCUMENT).filter(|found| distinct(found.iter().map(|(name, _)| *name)))
}

fn items(value: Value<'_>) -> Option<impl Iterator<Item = Value<'_>>> {
    Some(elements(value, bson::ARRAY)?.into_iter().map(|(_, item)| item))
}

fn distinct<'a>(names: impl Iterator<Item = &'a [u8]>) -> bool {
    let mut names: Vec<_> = names.map(|name| (name.len(), name)).collect();
    names.sort_unstable();
    names.windows(2).all(|pair| pair[0] != pair[1])
}

fn named<'a>(members: &[Member<'a>], wanted: &[u8]) -> Option<Value<'a>> {
    members.iter().find(|(name, _)| *name == wanted).map(|(_, value)| *value)
}

/// An update's path, from a string.
fn path_in(value: Value<'_>) -> Option<&str> {
    let (content, _) = bson::string(value.data).ok().filter(|_| value.kind == bson::STRING)?;
    std::str::from_utf8(content).ok().filter(|path| !path.contains('\0'))
}
