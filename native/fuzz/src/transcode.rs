//! Whatever the bytes, the transcoder returns an error or strict JSON, and never panics.

#![no_main]

mod plans;

use _native::extract::{extract, split, Cell, Column, Style};
use _native::java::{Dialect, Mode};
use libfuzzer_sys::fuzz_target;
use serde_json::{Deserializer, Value};

/// `fuzz/transcoder.py` gives its seeds these fields.
const PATHS: [&[&str]; 4] = [&[], &["_id"], &["a"], &["a", "0"]];

fuzz_target!(|data: &[u8]| {
    check(data);
    // Most mutations that change the size would otherwise stop at the outermost length.
    if let Some(elements) = data.get(4..) {
        check(&[&(data.len() as u32).to_le_bytes(), elements].concat());
    }
});

fn check(document: &[u8]) {
    plans::check(document);
    for names in PATHS {
        let path: Vec<String> = names.iter().map(|name| name.to_string()).collect();
        let items = split(document, &path).unwrap_or_default();
        for style in Style::ALL {
            check_style(&[document], &path, style);
            check_style(&items, &path, style);
        }
    }
}

/// One style at a time, or an error in one would hide a panic in the next.
fn check_style(documents: &[&[u8]], path: &[String], style: Style) {
    let Ok(table) = extract(documents, &[Column { path: path.to_vec(), style }]) else { return };
    assert_eq!(table.cells.len(), documents.len());
    for cell in table.cells {
        if let Cell::Bytes(range) = cell {
            let bytes = &table.bytes[range];
            match style {
                Style::Raw => {}
                // This mode has bare NaN and Infinity. Replacing them inside a string does no harm.
                Style::Java(Dialect { mode: Mode::Strict, quoted: false, .. }) => {
                    let text = std::str::from_utf8(bytes).expect("UTF-8");
                    assert_json(text.replace("NaN", "null").replace("Infinity", "0").as_bytes());
                }
                _ => assert_json(bytes),
            }
        }
    }
}

fn assert_json(bytes: &[u8]) {
    let mut parser = Deserializer::from_slice(bytes);
    parser.disable_recursion_limit();
    let values: Vec<_> = parser.into_iter::<Value>().take(2).collect();
    assert!(matches!(values[..], [Ok(_)]), "not JSON: {} ({values:?})", String::from_utf8_lossy(bytes));
}
