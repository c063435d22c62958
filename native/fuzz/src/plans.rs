//! Whatever the bytes, the functions that work by a plan answer or decline, and never panic.

use _native::envelope::{self, Template};
use _native::extract::Style;
use _native::matching::{Condition, Test};
use _native::messages::{excerpt, json};
use _native::project::{indented, renamed, Rename, Rule, Rules};
use _native::typed::shape::shapes;
use _native::unwrap::{unwrap, Adjustment, Plan};

pub fn check(document: &[u8]) {
    let event = insert_of(document);
    let path = vec!["a".to_string(), "b".to_string()];
    let whole = Rule { sent: true, masked: false, inner: [(b"a".to_vec(), 1)].into() };
    Rules(vec![whole, Rule { sent: false, masked: true, inner: [].into() }]).hidden(&event);
    renamed(&event, &[Rename { steps: path.clone(), name: "c".into() }]);
    Condition::Field(path.clone(), Test::Exists).verdict_within(document, &[]);
    let _ = excerpt::Fields::of(&[path]).map(|fields| excerpt::excerpts(&[document], &fields, b"n"));
    json::read(&[document]);
    let template = Template { operation: "insert".into(), has_before: false, has_after: true, pieces: <_>::default() };
    let plan = envelope::Plan { templates: vec![template], key_style: Style::Key, json_style: Style::Relaxed };
    plan.write(&[document], 0);
    for choice in [false, true] {
        indented(document, choice);
        shapes(&[document], choice);
        unwrap(&[&event], &[b""], &unwrapping(choice));
    }
}

fn insert_of(document: &[u8]) -> Vec<u8> {
    let operation = b"\x02operationType\0\x07\0\0\0insert\0";
    let key = b"\x03documentKey\0\x0e\0\0\0\x10_id\0\x01\0\0\0\0";
    let members = [&operation[..], key, b"\x03fullDocument\0", document, b"\0"].concat();
    [&(members.len() as u32 + 4).to_le_bytes()[..], &members].concat()
}

fn unwrapping(choice: bool) -> Plan {
    Plan {
        before: true,
        after: true,
        indexed: choice,
        delimiter: choice.then(|| "_".into()),
        deleted_field: None,
        rewrite_with_id: false,
        adjustment: if choice { Adjustment::AvroUnicode } else { Adjustment::None },
        keeps_leading_digit: false,
        older: choice,
        deletes_have_documents: false,
        patches_documents: false,
        cuts_keys: false,
        key_string: false,
        key_schemas: true,
        schema_name: Some("value".into()),
        added_names: vec![],
        added_schemas: vec![],
    }
}
