//! The schema that a value gives. All elements of an array share one. The reference is `json_converter.py`.

use super::fields::Fields;
use super::values::{Kind, Members, Value};

pub enum Model<'v> {
    Scalar(Kind),
    Struct(Kind, Fields<'v, Model<'v>>),
    Array { item: Box<Model<'v>>, only_empty_arrays: bool },
}

impl Model<'_> {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Scalar(kind) | Self::Struct(kind, _) => *kind,
            Self::Array { .. } => Kind::Array,
        }
    }
}

/// `older` chooses among an array's documents as Debezium did before 3.2.
pub fn of_members<'v>(members: &'v Members, older: bool) -> Option<Fields<'v, Model<'v>>> {
    let mut models = Fields::with_capacity(members.len());
    for (name, value) in members.entries() {
        models.set(name.as_ref().into(), of_value(value, older)?);
    }
    Some(models)
}

fn of_value<'v>(value: &'v Value, older: bool) -> Option<Model<'v>> {
    Some(match value {
        Value::Null | Value::Scalar(_) => Model::Scalar(value.kind()),
        Value::Struct(kind, members) => Model::Struct(*kind, of_members(members, older)?),
        Value::Array(elements) => of_array(elements, older)?,
        Value::Blank(Kind::Array) => of_array(&[], older)?,
        Value::Blank(kind) => Model::Struct(*kind, Fields::default()),
    })
}

/// Its item is the first array, else the documents merged, else the one type of the scalars.
fn of_array<'v>(elements: &'v [Value], older: bool) -> Option<Model<'v>> {
    let mut others = elements.iter().filter(|each| !each.is_empty_array());
    let only_empty_arrays = !elements.is_empty() && others.clone().next().is_none();
    let item = if let Some(inner) = others.clone().find(|each| each.kind() == Kind::Array) {
        of_value(inner, older)?
    } else if elements.iter().any(|each| each.kind() == Kind::Struct) {
        of_documents(elements, older)?
    } else {
        let first = others.next().or(elements.first()).unwrap_or(&Value::Null);
        if others.any(|each| each.kind() != first.kind()) {
            return None;
        }
        of_value(first, older)?
    };
    Some(Model::Array { item: item.into(), only_empty_arrays })
}

fn of_documents<'v>(elements: &'v [Value], older: bool) -> Option<Model<'v>> {
    let members = elements.iter().flat_map(|each| match each {
        Value::Struct(Kind::Struct, members) => members.entries(),
        _ => &[],
    });
    let mut merged: Fields<&Value> = Fields::default();
    if older {
        // A field's first value is its model, passing over empty ones and nulls.
        let full = members.clone().filter(|(_, value)| !value.is_empty());
        for (name, value) in full.chain(members.filter(|(_, value)| value.is_empty())) {
            if matches!(merged.get(name), None | Some(Value::Null)) {
                merged.set(name.as_ref().into(), value);
            }
        }
    } else {
        for (name, value) in members {
            let differs =
                merged.set(name.as_ref().into(), value).is_some_and(|last| last.kind() != value.kind());
            if differs && (value.kind() != Kind::Struct || value.is_empty()) {
                return None;
            }
        }
    }
    let mut models = Fields::with_capacity(merged.len());
    for (name, value) in merged.into_entries() {
        models.set(name, of_value(value, older)?);
    }
    Some(Model::Struct(Kind::Struct, models))
}
