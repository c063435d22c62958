//! Finds a record's fields among a document's elements.

use std::collections::HashSet;

use super::{is_utf8, Result, Stop};
use crate::bson::{Elements, Value};

/// The names of a record's fields, sorted, each with its place in the record.
pub struct Names(Vec<(Vec<u8>, usize)>);

impl Names {
    pub fn new<'a>(names: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut sorted: Vec<_> = names.map(<[u8]>::to_vec).zip(0..).collect();
        sorted.sort_by(|(first, _), (second, _)| (first.len(), first).cmp(&(second.len(), second)));
        Self(sorted)
    }

    pub fn place(&self, name: &[u8]) -> Option<usize> {
        // Lengths come first, as they settle most comparisons.
        let at =
            self.0.binary_search_by(|(each, _)| (each.len(), &each[..]).cmp(&(name.len(), name))).ok()?;
        Some(self.0[at].1)
    }
}

/// The values of the fields of every record that is being written, the innermost last.
pub type Slots<'a> = Vec<Option<Value<'a>>>;

/// Whether a document can be a map as it is: its names are UTF-8, and none occurs twice.
pub fn has_sound_names(document: &[u8]) -> Result<bool> {
    let (mut elements, mut seen) = (Elements::of(document)?, HashSet::new());
    while let Some((name, _)) = elements.read()? {
        if !is_utf8(name) || !seen.insert(name) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Java would read a name that is not UTF-8 as some other name.
pub fn checked_name(name: &[u8]) -> Result<&[u8]> {
    is_utf8(name).then_some(name).ok_or(Stop::Declined)
}
