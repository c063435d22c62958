//! A model as JsonConverter writes a schema, with the names that Debezium gives it. The reference is `json_converter.py`.

use super::fields::{Fields, Name};
use super::json::string;
use super::model::Model;
use super::values::Kind;
use crate::text::Output;

const DATE: &str =
    r#""type":"int64","optional":true,"name":"org.apache.kafka.connect.data.Timestamp","version":1"#;

/// Where a field is, which decides whether an empty subdocument's schema has a name.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// It is an element of an array written as a document.
    Element,
    /// It is a field of such an element.
    InElement,
    Elsewhere,
}

/// An empty name stands for none.
pub struct Describer<'o> {
    pub out: &'o mut Output,
    /// Before 3.2, empty subdocuments and those in an array of arrays have names too.
    pub older: bool,
}

impl Describer<'_> {
    /// `origins` has the dotted paths of flattened fields, and `more` the schemas of further fields.
    pub fn record(&mut self, models: &Fields<Model>, name: &str, origins: &[Name], more: &[String]) {
        self.out.put("{");
        self.fields(models, name, origins, Place::Elsewhere);
        for (place, schema) in more.iter().enumerate() {
            self.out.put(if place == 0 && models.is_empty() { "" } else { "," });
            self.out.put(schema);
        }
        self.ending(name, "false");
        self.out.put("}");
    }

    fn structure(&mut self, models: &Fields<Model>, name: &str, place: Place) {
        self.fields(models, name, &[], place);
        self.ending(name, "true");
    }

    fn fields(&mut self, models: &Fields<Model>, owner: &str, origins: &[Name], place: Place) {
        // Java prints a missing name as "null".
        let owner = if owner.is_empty() { "null" } else { owner };
        self.out.put(r#""type":"struct","fields":["#);
        for (index, (field, model)) in models.entries().iter().enumerate() {
            self.out.put(if index == 0 { "{" } else { ",{" });
            match model {
                Model::Scalar(kind) => self.scalar(*kind),
                _ => self.schema(model, &[owner, ".", origins.get(index).unwrap_or(field)].concat(), place),
            }
            self.out.put(r#","field":"#);
            string(self.out, field);
            self.out.put("}");
        }
    }

    fn ending(&mut self, name: &str, optional: &str) {
        self.out.put(r#"],"optional":"#);
        self.out.put(optional);
        if !name.is_empty() {
            self.out.put(r#","name":"#);
            string(self.out, name);
        }
    }

    fn schema(&mut self, model: &Model, name: &str, place: Place) {
        match model {
            Model::Scalar(kind) => self.scalar(*kind),
            Model::Struct(Kind::Indexed, models) => self.structure(models, name, Place::Element),
            Model::Struct(Kind::Regex, models) => {
                self.structure(models, "io.debezium.mongodb.regex", Place::Elsewhere)
            }
            Model::Struct(_, models) => {
                let named = self.older || !models.is_empty() || place != Place::Elsewhere;
                let inside = if place == Place::Element { Place::InElement } else { Place::Elsewhere };
                self.structure(models, if named { name } else { "" }, inside);
            }
            Model::Array { item, .. } => {
                self.out.put(r#""type":"array","items":{"#);
                match item.as_ref() {
                    Model::Struct(Kind::Struct, models) => self.structure(models, name, Place::Elsewhere),
                    _ => self.schema(item, if self.older { name } else { "" }, Place::Elsewhere),
                }
                self.out.put(r#"},"optional":true"#);
            }
        }
    }

    fn scalar(&mut self, kind: Kind) {
        self.out.put(match kind {
            Kind::Int32 => r#""type":"int32","optional":true"#,
            Kind::Int64 => r#""type":"int64","optional":true"#,
            Kind::Double => r#""type":"double","optional":true"#,
            Kind::Boolean => r#""type":"boolean","optional":true"#,
            Kind::Bytes => r#""type":"bytes","optional":true"#,
            Kind::Date => DATE,
            _ => r#""type":"string","optional":true"#,
        });
    }
}
