//! Messages on their way to MongoDB's stages. `mongezium/codec/messages.py` must give the same bytes.

pub mod excerpt;
pub mod json;
mod wrappers;

use std::ops::Range;

/// A batch's documents, one after another.
pub struct Documents {
    pub bytes: Vec<u8>,
    /// Where each one is in `bytes`, unless it was declined.
    pub places: Vec<Option<Range<usize>>>,
}

/// Leaves room for a length, and returns its place.
fn open(out: &mut Vec<u8>) -> usize {
    out.extend_from_slice(&[0; 4]);
    out.len() - 4
}

/// Ends the document that `open` began.
fn close(out: &mut Vec<u8>, start: usize) -> Option<()> {
    out.push(0);
    let length = out.len() - start;
    set_length(out, start, length)
}

#[inline(always)]
fn set_length(out: &mut [u8], at: usize, length: usize) -> Option<()> {
    out.get_mut(at..at + 4)?.copy_from_slice(&i32::try_from(length).ok()?.to_le_bytes());
    Some(())
}
