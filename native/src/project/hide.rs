//! `include`, `exclude` and `mask`. `mongezium/codec/hiding.py` is the reference.

use std::collections::{BTreeMap, BTreeSet};

use super::write::Writer;
use super::{elements, items, members, named, path_in, MAX_DEPTH};
use crate::bson::{self, Elements, Value};

const MASK: &str = "***";

/// What becomes of one value. An array's elements each follow the array's rule.
pub struct Rule {
    /// Whether what `inner` does not name is sent.
    pub sent: bool,
    pub masked: bool,
    /// By name, places among the `Rules`.
    pub inner: BTreeMap<Vec<u8>, usize>,
}

static SENT: Rule = Rule { sent: true, masked: false, inner: BTreeMap::new() };
static DROPPED: Rule = Rule { sent: false, masked: false, inner: BTreeMap::new() };

impl Rule {
    fn dropped(&self) -> bool {
        !(self.sent || self.masked) && self.inner.is_empty()
    }

    fn looks_into(&self, value: Value) -> bool {
        !self.inner.is_empty() && matches!(value.kind, bson::DOCUMENT | bson::ARRAY)
    }
}

/// The first is that of a whole document.
pub struct Rules(pub Vec<Rule>);

/// What is left of an update's description.
#[derive(Default)]
struct Description<'a> {
    /// A value with its rule, or `None` for the mask.
    updated: Vec<(&'a str, Option<(&'a Rule, Value<'a>)>)>,
    masked: BTreeSet<&'a str>,
    removed: Vec<&'a str>,
    truncated: Vec<Value<'a>>,
}

impl<'a> Description<'a> {
    /// What happens inside a masked value is as secret as the value.
    fn mask(&mut self, path: &'a str) {
        if self.masked.insert(path) {
            self.updated.push((path, None));
        }
    }
}

impl Rules {
    pub fn hidden(&self, event: &[u8]) -> Option<Vec<u8>> {
        let root = self.0.first()?;
        Writer::document(event.len(), |out| {
            members(Value::document(event))?.into_iter().try_for_each(|(name, value)| match name {
                b"fullDocument" | b"fullDocumentBeforeChange" | b"documentKey"
                    if value.kind == bson::DOCUMENT =>
                {
                    self.write(out, root, name, value, 0)
                }
                b"updateDescription" => {
                    out.nested(bson::DOCUMENT, name, |out| self.write_description(out, value))
                }
                _ => out.copy(name, value),
            })
        })
    }

    fn below<'a>(&'a self, rule: &'a Rule, name: &[u8]) -> Option<&'a Rule> {
        match rule.inner.get(name) {
            _ if rule.masked => Some(rule),
            Some(&place) => self.0.get(place),
            None => Some(if rule.sent { &SENT } else { &DROPPED }),
        }
    }

    fn write(&self, out: &mut Writer, rule: &Rule, name: &[u8], value: Value, depth: usize) -> Option<()> {
        if rule.masked {
            out.string(name, MASK)
        } else if !rule.looks_into(value) {
            if rule.sent {
                out.copy(name, value)?;
            }
            Some(())
        } else if depth >= MAX_DEPTH {
            None
        } else if value.kind == bson::ARRAY {
            out.array(name, items(value)?, |out, name, item| self.write(out, rule, name, item, depth + 1))
        } else {
            let mut elements = Elements::of(value.data).ok()?;
            out.nested(bson::DOCUMENT, name, |out| {
                while let Some((name, value)) = elements.read().ok()? {
                    // A field that is called `a.b` is hidden like the `b` in `a`.
                    let mut steps = name.split(|&byte| byte == b'.');
                    let rule = steps.try_fold(rule, |rule, step| self.below(rule, step))?;
                    self.write(out, rule, name, value, depth + 1)?;
                }
                Some(())
            })
        }
    }

    fn write_description(&self, out: &mut Writer, description: Value) -> Option<()> {
        let given = members(description)?;
        let left = self.what_is_left(&given)?;
        given.iter().try_for_each(|&(name, value)| match name {
            b"updatedFields" => out.nested(bson::DOCUMENT, name, |out| {
                left.updated.iter().try_for_each(|&(path, kept)| match kept {
                    Some((rule, value)) => self.write(out, rule, path.as_bytes(), value, 0),
                    None => out.string(path.as_bytes(), MASK),
                })
            }),
            b"removedFields" => out.array(name, &left.removed, |out, name, path| out.string(name, path)),
            b"truncatedArrays" => out.array(name, &left.truncated, |out, name, each| out.copy(name, *each)),
            // It has entries only where a name holds a dot or is a number.
            b"disambiguatedPaths" if elements(value, bson::DOCUMENT)?.is_empty() => out.copy(name, value),
            b"disambiguatedPaths" => None,
            // A member that a later MongoDB adds could hold anything, so it is left out.
            _ => Some(()),
        })
    }

    fn what_is_left<'a>(&'a self, given: &[super::Member<'a>]) -> Option<Description<'a>> {
        let array = |name| named(given, name).map_or(Some(Vec::new()), |value| elements(value, bson::ARRAY));
        let mut left = Description::default();
        for (_, each) in array(b"removedFields")? {
            let path = path_in(each)?;
            match self.follow(path)? {
                (rule, reached) if rule.masked && reached != path => left.mask(reached),
                (rule, _) if rule.dropped() => {}
                _ => left.removed.push(path),
            }
        }
        for (name, value) in named(given, b"updatedFields").map_or(Some(Vec::new()), members)? {
            let path = std::str::from_utf8(name).ok()?;
            match self.follow(path)? {
                (rule, reached) if rule.masked => left.mask(reached),
                (rule, _) if rule.sent || rule.looks_into(value) => {
                    left.updated.push((path, Some((rule, value))))
                }
                (rule, _) if rule.dropped() => {}
                // It no longer holds what is included, so it has left the document that is sent.
                _ => left.removed.push(path),
            }
        }
        for (_, each) in array(b"truncatedArrays")? {
            match self.follow(path_in(named(&members(each)?, b"field")?)?)? {
                (rule, reached) if rule.masked => left.mask(reached),
                (rule, _) if rule.dropped() => {}
                _ => left.truncated.push(each),
            }
        }
        Some(left)
    }

    /// The rule for an update's path, and how much of the path led to it.
    fn follow<'a>(&self, path: &'a str) -> Option<(&Rule, &'a str)> {
        let (mut rule, mut end) = (self.0.first()?, 0);
        for (index, step) in path.split('.').enumerate() {
            if rule.masked {
                break;
            }
            end += step.len() + usize::from(index > 0);
            if index == 0 || !is_place(step) {
                rule = self.below(rule, step.as_bytes())?;
            }
        }
        Some((rule, &path[..end]))
    }
}

/// Whether the step is spelled as MongoDB spells a place in an array.
fn is_place(step: &str) -> bool {
    matches!(step.as_bytes(), [b'0'] | [b'1'..=b'9', ..]) && step.bytes().all(|byte| byte.is_ascii_digit())
}
