//! `rename`. `mongezium/codec/renaming.py` is the reference, and says what is wrong where a name is taken.

use super::write::Writer;
use super::{distinct, items, members, named, path_in, MAX_DEPTH};
use crate::bson::{self, Value};

pub struct Rename {
    pub steps: Vec<String>,
    pub name: String,
}

/// The event after each of these in turn.
pub fn renamed(event: &[u8], renames: &[Rename]) -> Option<Vec<u8>> {
    let apply = |event: &[u8], rename: &Rename| {
        Writer::document(event.len() + 64, |out| rename.in_event(out, Value::document(event), 0))
    };
    let (first, rest) = renames.split_first()?;
    rest.iter().try_fold(apply(event, first)?, |event, rename| apply(&event, rename))
}

/// How an update's path lies to the field that is renamed.
enum Reach<'a> {
    /// Its value may hold the field, at these steps.
    Above(&'a [String]),
    /// It leads to the field or into it, and becomes this.
    Through(String),
    Elsewhere,
}

impl Rename {
    fn in_event(&self, out: &mut Writer, event: Value, depth: usize) -> Option<()> {
        members(event)?.into_iter().try_for_each(|(name, value)| match name {
            b"fullDocument" | b"fullDocumentBeforeChange" => self.in_value(out, name, value, &self.steps, 0),
            b"updateDescription" if value.kind == bson::DOCUMENT => {
                out.nested(value.kind, name, |out| self.in_description(out, value))
            }
            b"shown" if depth > 0 => None,
            b"shown" => out.nested(bson::DOCUMENT, name, |out| self.in_event(out, value, depth + 1)),
            _ => out.copy(name, value),
        })
    }

    fn in_value(
        &self,
        out: &mut Writer,
        name: &[u8],
        value: Value,
        steps: &[String],
        depth: usize,
    ) -> Option<()> {
        let (step, rest) = steps.split_first().filter(|_| depth < MAX_DEPTH)?;
        if value.kind == bson::ARRAY {
            return out.array(name, items(value)?, |out, name, item| {
                self.in_value(out, name, item, steps, depth + 1)
            });
        }
        if value.kind != bson::DOCUMENT {
            return out.copy(name, value);
        }
        let members = members(value)?;
        let Some(found) = named(&members, step.as_bytes()) else {
            return out.copy(name, value);
        };
        if rest.is_empty() && named(&members, self.name.as_bytes()).is_some() {
            return None;
        }
        out.nested(bson::DOCUMENT, name, |out| {
            for &(name, value) in &members {
                if name != step.as_bytes() {
                    out.copy(name, value)?;
                } else if !rest.is_empty() {
                    self.in_value(out, name, value, rest, depth + 1)?;
                }
            }
            if rest.is_empty() {
                out.copy(self.name.as_bytes(), found)?;
            }
            Some(())
        })
    }

    fn in_description(&self, out: &mut Writer, description: Value) -> Option<()> {
        members(description)?.into_iter().try_for_each(|(name, value)| match name {
            b"updatedFields" => out.nested(bson::DOCUMENT, name, |out| self.in_updated(out, value)),
            b"removedFields" => {
                out.array(name, items(value)?, |out, name, item| self.in_text(out, name, item))
            }
            b"truncatedArrays" => out.array(name, items(value)?, |out, name, item| {
                let members = members(item).filter(|members| named(members, b"field").is_some())?;
                out.nested(bson::DOCUMENT, name, |out| {
                    members.into_iter().try_for_each(|(name, value)| match name {
                        b"field" => self.in_text(out, name, value),
                        _ => out.copy(name, value),
                    })
                })
            }),
            _ => out.copy(name, value),
        })
    }

    fn in_updated(&self, out: &mut Writer, updated: Value) -> Option<()> {
        let (members, mut moved) = (members(updated)?, Vec::new());
        for &(name, value) in &members {
            match self.reach(std::str::from_utf8(name).ok()?)? {
                Reach::Above(steps) => self.in_value(out, name, value, steps, 0)?,
                Reach::Through(path) => moved.push((path, value)),
                Reach::Elsewhere => out.copy(name, value)?,
            }
        }
        let names =
            members.iter().map(|(name, _)| *name).chain(moved.iter().map(|(path, _)| path.as_bytes()));
        distinct(names).then_some(())?;
        moved.iter().try_for_each(|(path, value)| out.copy(path.as_bytes(), *value))
    }

    fn in_text(&self, out: &mut Writer, name: &[u8], text: Value) -> Option<()> {
        match self.reach(path_in(text)?)? {
            Reach::Through(path) => out.string(name, &path),
            _ => out.copy(name, text),
        }
    }

    fn reach(&self, path: &str) -> Option<Reach<'_>> {
        let (mut wanted, mut start) = (&self.steps[..], 0);
        for step in path.split('.') {
            let is_place = start > 0 && !step.is_empty() && step.chars().all(char::is_numeric);
            let end = start + step.len();
            match wanted {
                // Which of the world's digits count is for Python's tables to say.
                _ if is_place && !step.is_ascii() => return None,
                _ if is_place => {}
                [last] if last == step => {
                    return Some(Reach::Through([&path[..start], &self.name, &path[end..]].concat()))
                }
                [next, rest @ ..] if next == step => wanted = rest,
                _ => return Some(Reach::Elsewhere),
            }
            start = end + 1;
        }
        Some(Reach::Above(wanted))
    }
}
