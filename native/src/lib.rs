//! Raw BSON to JSON. `mongezium/codec/reference.py` is the reference: both give the same bytes.

pub mod bson;
mod calendar;
mod decimal;
pub mod extract;
pub mod java;
mod java_escapes;
#[cfg(feature = "python")]
mod python;
mod spelling;
mod text;
