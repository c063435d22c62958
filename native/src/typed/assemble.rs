//! Puts a document together from values that were taken out of others.

use super::{Result, Stop};
use crate::text::Output;

/// Each value is a type byte and its bytes. An empty one is left out, with its name.
pub fn document(names: &[String], values: &[&[u8]], out: &mut Output) -> Result {
    let start = out.bytes.len();
    out.bytes.extend_from_slice(&[0; 4]);
    for (name, value) in names.iter().zip(values) {
        if let Some((&kind, data)) = value.split_first() {
            out.bytes.push(kind);
            out.put(name);
            out.bytes.push(0);
            out.bytes.extend_from_slice(data);
        }
    }
    out.bytes.push(0);
    let length = u32::try_from(out.bytes.len() - start).map_err(|_| Stop::Declined)?;
    out.bytes[start..start + 4].copy_from_slice(&length.to_le_bytes());
    Ok(())
}
