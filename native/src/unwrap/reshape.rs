//! Adjusts and flattens the names of a document's fields. The references are `documents.py` and `adjustment.py`.

use super::fields::Name;
use super::values::{Kind, Members, Value};
use super::Plan;

#[derive(Clone, Copy, PartialEq)]
pub enum Adjustment {
    None,
    Avro,
    AvroUnicode,
}

/// With the names adjusted, which in Debezium also does away with empty arrays.
pub fn reworked<'a>(members: Members<'a>, plan: &Plan) -> Option<Members<'a>> {
    if plan.adjustment == Adjustment::None && !(plan.older && plan.indexed) {
        return Some(members);
    }
    reworked_entries(members.into_entries(), plan)
}

fn reworked_entries<'a>(entries: Vec<(Name<'a>, Value<'a>)>, plan: &Plan) -> Option<Members<'a>> {
    let mut members = Members::with_capacity(entries.len());
    for (name, value) in entries {
        let (name, kind) = (adjusted(name, plan), value.kind());
        if plan.adjustment == Adjustment::None
            || !matches!(kind, Kind::Array | Kind::Indexed)
            || !value.is_empty()
        {
            members.add(name, reworked_value(value, plan)?)?;
        } else if !plan.older {
            members.add(name, Value::Blank(kind))?;
        } else if members.get(&name).is_some() {
            return None;
        }
    }
    Some(members)
}

fn reworked_value<'a>(value: Value<'a>, plan: &Plan) -> Option<Value<'a>> {
    Some(match value {
        Value::Array(elements) => {
            Value::Array(elements.into_iter().map(|each| reworked_value(each, plan)).collect::<Option<_>>()?)
        }
        Value::Struct(kind @ (Kind::Struct | Kind::Indexed), members) => {
            let mut entries = members.into_entries();
            if kind == Kind::Indexed && plan.older {
                hash_order(&mut entries);
            }
            Value::Struct(kind, reworked_entries(entries, plan)?.into())
        }
        other => other,
    })
}

/// The order of Java's `HashMap`.
fn hash_order(entries: &mut [(Name, Value)]) {
    let mut buckets = 16;
    while entries.len() > buckets / 4 * 3 {
        buckets *= 2;
    }
    entries.sort_by_key(|(name, _)| {
        let code =
            name.encode_utf16().fold(0u32, |code, unit| code.wrapping_mul(31).wrapping_add(unit.into()));
        (code ^ (code >> 16)) as usize % buckets
    });
}

fn adjusted<'a>(name: Name<'a>, plan: &Plan) -> Name<'a> {
    let fits = |(at, character): (usize, char)| {
        character.is_ascii_alphabetic()
            || (character.is_ascii_digit() && at > 0)
            || (character == '_' && plan.adjustment == Adjustment::Avro)
    };
    if plan.adjustment == Adjustment::None || name.char_indices().all(fits) {
        return name;
    }
    let mut made = String::new();
    for (at, character) in name.char_indices() {
        if fits((at, character)) {
            made.push(character);
        } else if plan.adjustment == Adjustment::AvroUnicode {
            for unit in character.encode_utf16(&mut [0; 2]) {
                // Debezium pads only a number of one or two digits, and always with two zeros.
                made += &format!("_u{}{unit:x}", if *unit < 0x100 { "00" } else { "" });
            }
        } else if character.is_ascii_digit() && plan.keeps_leading_digit {
            made.extend(['_', character]);
        } else {
            made.extend(std::iter::repeat_n('_', character.len_utf16()));
        }
    }
    made.into()
}

/// For the dotted paths that an update has set.
pub fn undotted<'a>(members: Members<'a>, delimiter: &str) -> Option<Members<'a>> {
    let mut renamed = Members::with_capacity(members.len());
    for (name, value) in members.into_entries() {
        renamed.add(name.replace('.', delimiter).into(), value)?;
    }
    Some(renamed)
}

/// The flat fields, and the dotted path of each. Arrays stay as they are, with any structs inside them.
pub fn flattened<'a>(members: Members<'a>, delimiter: &str) -> Option<(Members<'a>, Vec<Name<'a>>)> {
    let capacity = 2 * members.len();
    let mut flat =
        Flat { members: Members::with_capacity(capacity), origins: Vec::with_capacity(capacity), delimiter };
    for (name, value) in members.into_entries() {
        flat.add(name.clone(), name, value)?;
    }
    Some((flat.members, flat.origins))
}

struct Flat<'a, 'd> {
    members: Members<'a>,
    origins: Vec<Name<'a>>,
    delimiter: &'d str,
}

impl<'a> Flat<'a, '_> {
    fn add(&mut self, name: Name<'a>, origin: Name<'a>, value: Value<'a>) -> Option<()> {
        match value {
            Value::Struct(_, members) => members.into_entries().into_iter().try_for_each(|(inner, value)| {
                let (name, origin) =
                    ([&name, self.delimiter, &inner].concat(), [&origin, ".", &inner].concat());
                self.add(name.into(), origin.into(), value)
            }),
            Value::Blank(Kind::Indexed) => Some(()),
            _ => {
                self.origins.push(origin);
                self.members.add(name, value)
            }
        }
    }
}
