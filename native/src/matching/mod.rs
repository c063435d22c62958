//! Evaluates a query's plain conditions. `mongezium/codec/matching.py` is the reference.

mod plain;

use std::cmp::Ordering;

use crate::bson::{self, Elements, Value};
pub use plain::Plain;

/// Of a plan's nesting, and of the steps in a path.
pub const MAX_DEPTH: usize = 64;

/// `None` leaves the document to MongoDB.
pub type Verdict = Option<bool>;

pub enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
    Field(Vec<String>, Test),
}

pub enum Test {
    Exists,
    /// In order.
    Among(Vec<Plain<Vec<u8>>>),
    /// The value is of the bound's kind, and on this side of it.
    Beyond(Ordering, Plain<Vec<u8>>),
}

impl Condition {
    /// For the document at `within`.
    pub fn verdict_within(&self, document: &[u8], within: &[String]) -> Verdict {
        match bson::descend(Some(Value::document(document)), within).ok()?? {
            Value { kind: bson::DOCUMENT, data } => self.verdict(data),
            _ => None,
        }
    }

    fn verdict(&self, document: &[u8]) -> Verdict {
        match self {
            Self::All(each) => any(each.iter().map(|each| not(each.verdict(document)))).map(|found| !found),
            Self::Any(each) => any(each.iter().map(|each| each.verdict(document))),
            Self::Not(inner) => not(inner.verdict(document)),
            Self::Field(path, test) => test.in_document(document, path),
        }
    }
}

impl Test {
    pub fn among(mut values: Vec<Plain<Vec<u8>>>) -> Self {
        values.sort_by(Plain::order);
        Self::Among(values)
    }

    fn in_document(&self, document: &[u8], path: &[String]) -> Verdict {
        let (name, rest) = path.split_first()?;
        let Some(value) = only_field(document, name.as_bytes())? else {
            return Some(self.takes_null());
        };
        match (value.kind, rest.is_empty()) {
            (_, true) if matches!(self, Self::Exists) => (value.kind != bson::UNDEFINED).then_some(true),
            (bson::ARRAY, true) => any_item(value.data, |item| self.of_value(item)),
            (_, true) => self.of_value(value),
            (bson::DOCUMENT, false) => self.in_document(value.data, rest),
            // MongoDB's releases and engines differ on what is missing inside an array.
            (bson::ARRAY, false) if self.takes_null() => None,
            (bson::ARRAY, false) => any_item(value.data, |item| match item.kind {
                bson::DOCUMENT => self.in_document(item.data, rest),
                bson::ARRAY => None,
                _ => Some(false),
            }),
            (_, false) => Some(self.takes_null()),
        }
    }

    fn of_value(&self, value: Value) -> Verdict {
        let value = Plain::<&[u8]>::of(value)?;
        Some(match self {
            Self::Exists => true,
            Self::Among(values) => values.binary_search_by(|each| each.order(&value)).is_ok(),
            Self::Beyond(side, bound) => value.rank() == bound.rank() && value.order(bound) == *side,
        })
    }

    fn takes_null(&self) -> bool {
        matches!(self, Self::Among(values) if matches!(values.first(), Some(Plain::Null)))
    }
}

/// The outer `None` is for a name that repeats, or a malformed document.
fn only_field<'a>(document: &'a [u8], wanted: &[u8]) -> Option<Option<Value<'a>>> {
    let mut elements = Elements::of(document).ok()?;
    let mut found = None;
    while let Some((name, value)) = elements.read().ok()? {
        if name == wanted && found.replace(value).is_some() {
            return None;
        }
    }
    Some(found)
}

fn any_item(array: &[u8], test: impl Fn(Value) -> Verdict) -> Verdict {
    let mut elements = Elements::of(array).ok()?;
    let mut verdict = Some(false);
    while let Some((_, item)) = elements.read().ok()? {
        if verdict != Some(true) {
            verdict = any([verdict, test(item)]);
        }
    }
    verdict
}

/// One that holds settles it, whatever is in doubt about the others.
fn any(verdicts: impl IntoIterator<Item = Verdict>) -> Verdict {
    let mut otherwise = Some(false);
    for verdict in verdicts {
        match verdict {
            Some(true) => return verdict,
            Some(false) => {}
            None => otherwise = None,
        }
    }
    otherwise
}

fn not(verdict: Verdict) -> Verdict {
    verdict.map(|holds| !holds)
}
