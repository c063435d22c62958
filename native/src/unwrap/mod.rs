//! Debezium's `ExtractNewDocumentState`, as `mongezium/records/formats/debezium/unwrap/` does it in Python.
//!
//! `None` declines an event, which Python then takes. That is the answer to whatever Python would refuse or report, so
//! nothing here has an error of its own.

pub mod avro;
mod fields;
mod json;
mod model;
mod reshape;
mod schema;
mod values;

use std::collections::HashMap;
use std::ops::Range;

use crate::bson::{self, Elements};
use crate::text::Output;
use model::Model;
pub use reshape::Adjustment;
use values::{Converter, Members, Scalar, Value};

/// `Plan` in `mongezium/codec/unwrap.py` says what each one means.
#[cfg_attr(feature = "python", derive(pyo3::FromPyObject))]
pub struct Plan {
    pub before: bool,
    pub after: bool,
    pub indexed: bool,
    pub delimiter: Option<String>,
    pub deleted_field: Option<String>,
    pub rewrite_with_id: bool,
    pub adjustment: Adjustment,
    pub keeps_leading_digit: bool,
    pub older: bool,
    pub deletes_have_documents: bool,
    pub patches_documents: bool,
    pub cuts_keys: bool,
    pub key_string: bool,
    pub key_schemas: bool,
    pub schema_name: Option<String>,
    pub added_names: Vec<String>,
    pub added_schemas: Vec<String>,
}

/// A key or a value.
pub struct Written {
    /// A part of `Batch::payloads`.
    pub payload: Range<usize>,
    /// Its number in `Batch::schemas`.
    pub schema: Option<usize>,
}

pub struct Row {
    pub key: Written,
    /// `None` for a delete that is not rewritten.
    pub value: Option<Written>,
    pub incomplete: bool,
}

pub struct Batch {
    /// `None` for an event that is declined.
    pub rows: Vec<Option<Row>>,
    pub payloads: Vec<u8>,
    /// The text of each distinct schema, with its number.
    pub schemas: HashMap<Vec<u8>, usize>,
}

/// `added` has, for each event, the JSON members that follow its document's. It may be empty.
pub fn unwrap(events: &[&[u8]], added: &[&[u8]], plan: &Plan) -> Batch {
    let size = events.iter().map(|event| event.len()).sum();
    let mut writer = Writer {
        plan,
        out: Output { bytes: Vec::with_capacity(size) },
        schema: Output { bytes: Vec::new() },
        schemas: HashMap::new(),
    };
    let added = added.iter().copied().chain(std::iter::repeat(&[][..]));
    let rows = events.iter().zip(added).map(|(event, added)| writer.row(event, added)).collect();
    Batch { rows, payloads: writer.out.bytes, schemas: writer.schemas }
}

struct Event<'a> {
    operation: &'a [u8],
    key: &'a [u8],
    before: Option<&'a [u8]>,
    after: Option<&'a [u8]>,
    update: Option<&'a [u8]>,
    looked_up: bool,
}

impl<'a> Event<'a> {
    fn read(event: &'a [u8]) -> Option<Self> {
        let mut found = [None; 6];
        let mut elements = Elements::of(event).ok()?;
        while let Some((name, value)) = elements.read().ok()? {
            let place = match name {
                b"operationType" => 0,
                b"documentKey" => 1,
                b"fullDocumentBeforeChange" => 2,
                b"fullDocument" => 3,
                b"updateDescription" => 4,
                b"incomplete" => 5,
                _ => continue,
            };
            found[place].get_or_insert(value);
        }
        let [operation, key, before, after, update, looked_up] = found;
        Some(Self {
            operation: bson::string(operation.filter(|value| value.kind == bson::STRING)?.data).ok()?.0,
            key: document(key)??,
            before: document(before)?,
            after: document(after)?,
            update: document(update)?,
            looked_up: match looked_up {
                Some(bson::Value { kind: bson::BOOL, data }) => bson::boolean(data).ok()?,
                Some(_) => return None,
                None => false,
            },
        })
    }
}

/// A document or nothing. Any other value is declined.
fn document(value: Option<bson::Value<'_>>) -> Option<Option<&[u8]>> {
    match value {
        Some(bson::Value { kind: bson::DOCUMENT, data }) => Some(Some(data)),
        Some(bson::Value { kind: bson::NULL, .. }) | None => Some(None),
        Some(_) => None,
    }
}

struct Writer<'p> {
    plan: &'p Plan,
    out: Output,
    schema: Output,
    schemas: HashMap<Vec<u8>, usize>,
}

impl<'p> Writer<'p> {
    fn row(&mut self, event: &[u8], added: &[u8]) -> Option<Row> {
        let event = Event::read(event)?;
        let identifier = self.identifier(event.key)?;
        let key = self.key(identifier)?;
        let deleted = event.operation == b"delete";
        if event.operation != b"update" && event.update.is_some() {
            return None;
        }
        if deleted && self.plan.deleted_field.is_none() {
            return Some(Row { key, value: None, incomplete: false });
        }
        let (wanted, image) = match event.operation {
            b"delete" => (self.plan.before, event.before),
            b"update" => (self.plan.after, event.after),
            b"insert" | b"replace" | b"read" => (true, Some(event.after?)),
            _ => return None,
        };
        let members = match image.filter(|_| wanted && (!deleted || self.plan.deletes_have_documents)) {
            Some(image) => self.converter(false).members(image, 0)?,
            None if deleted => Members::default(),
            None => self.partial(&event, identifier)?,
        };
        let value = self.value(members, identifier, deleted, added)?;
        Some(Row { key, value: Some(value), incomplete: wanted && (event.looked_up || image.is_none()) })
    }

    fn converter(&self, narrow: bool) -> Converter {
        Converter { indexed: self.plan.indexed, narrow, key: false }
    }

    fn identifier<'a>(&self, key: &'a [u8]) -> Option<bson::Value<'a>> {
        if self.plan.cuts_keys {
            let mut elements = Elements::of(key).ok()?;
            elements.read().ok()?;
            if elements.read().ok()?.is_some() {
                return None;
            }
        }
        bson::field(key, b"_id").ok()?
    }

    fn key(&mut self, identifier: bson::Value) -> Option<Written> {
        let mut members = Members::default();
        members.add("id".into(), Converter { key: true, ..self.converter(true) }.value(identifier, 0)?)?;
        let members = reshape::reworked(members, self.plan)?;
        let models = model::of_members(&members, self.plan.older)?;
        let start = self.out.bytes.len();
        if self.plan.key_string {
            json::struct_text(&mut self.out, &members)?;
        } else {
            json::object(&mut self.out, &members, &models)?;
        }
        let schema = self.plan.key_schemas.then(|| self.described(&models, "", &[], &[]));
        Some(Written { payload: start..self.out.bytes.len(), schema })
    }

    /// An update without its document: the fields that it set, by their dotted paths.
    fn partial<'a>(&self, event: &Event<'a>, identifier: bson::Value<'a>) -> Option<Members<'a>> {
        if self.plan.patches_documents && self.plan.before && event.before.is_some() {
            return None;
        }
        let updated = document(bson::field(event.update?, b"updatedFields").ok()?)??;
        let mut members = self.converter(true).members(updated, 0)?;
        self.identify(&mut members, identifier)?;
        match &self.plan.delimiter {
            Some(delimiter) => reshape::undotted(members, delimiter),
            None => Some(members),
        }
    }

    fn identify<'a>(&self, members: &mut Members<'a>, identifier: bson::Value<'a>) -> Option<()> {
        if members.get("_id").is_none() {
            members.add("_id".into(), self.converter(true).value(identifier, 0)?)?;
        }
        Some(())
    }

    fn value<'a>(
        &mut self,
        mut members: Members<'a>,
        identifier: bson::Value<'a>,
        deleted: bool,
        added: &[u8],
    ) -> Option<Written>
    where
        'p: 'a,
    {
        let plan = self.plan;
        if let Some(name) = &plan.deleted_field {
            members.set(name.into(), Value::Scalar(Scalar::Boolean(deleted)));
            if plan.rewrite_with_id {
                self.identify(&mut members, identifier)?;
            }
        }
        let members = reshape::reworked(members, plan)?;
        let (members, origins) = match &plan.delimiter {
            Some(delimiter) => reshape::flattened(members, delimiter)?,
            None => (members, Vec::new()),
        };
        if plan.added_names.iter().any(|name| members.get(name).is_some()) {
            return None;
        }
        let models = model::of_members(&members, plan.older)?;
        let start = self.out.bytes.len();
        json::object(&mut self.out, &members, &models)?;
        if !added.is_empty() {
            self.out.bytes.pop();
            self.out.put(if members.is_empty() { "" } else { "," });
            self.out.bytes.extend_from_slice(added);
            self.out.put("}");
        }
        let name = plan.schema_name.as_deref();
        let schema = name.map(|name| self.described(&models, name, &origins, &plan.added_schemas));
        Some(Written { payload: start..self.out.bytes.len(), schema })
    }

    /// The number of this record's schema. Records of one shape share it.
    fn described(
        &mut self,
        models: &fields::Fields<Model>,
        name: &str,
        origins: &[fields::Name],
        more: &[String],
    ) -> usize {
        self.schema.bytes.clear();
        schema::Describer { out: &mut self.schema, older: self.plan.older }
            .record(models, name, origins, more);
        self.schemas.get(&self.schema.bytes).copied().unwrap_or_else(|| {
            let number = self.schemas.len();
            self.schemas.insert(self.schema.bytes.clone(), number);
            number
        })
    }
}
