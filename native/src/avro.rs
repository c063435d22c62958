//! The primitives of Avro's binary encoding.

use crate::bson::{self, Elements, Value};
use crate::text::Output;

/// An int, a long, a count or a union's branch: zigzag, then seven bits a byte.
pub fn long(out: &mut Vec<u8>, number: i64) {
    let mut rest = ((number << 1) ^ (number >> 63)) as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

/// Bytes, or the UTF-8 of a string.
pub fn bytes(out: &mut Vec<u8>, data: &[u8]) {
    long(out, data.len() as i64);
    out.extend_from_slice(data);
}

/// An array or a map of a BSON container's elements, in one block. `item` writes each.
pub fn blocks<'a, E: From<bson::Error>>(
    out: &mut Output,
    container: &'a [u8],
    mut item: impl FnMut(&mut Output, &'a [u8], Value<'a>) -> Result<(), E>,
) -> Result<(), E> {
    let (mut elements, mut count) = (Elements::of(container)?, 0);
    while elements.read()?.is_some() {
        count += 1;
    }
    if count > 0 {
        long(&mut out.bytes, count);
    }
    let mut elements = Elements::of(container)?;
    while let Some((name, value)) = elements.read()? {
        item(out, name, value)?;
    }
    out.bytes.push(0);
    Ok(())
}
