//! Transcodes raw BSON, a batch per call. Python code gives the same bytes, and is the reference.

pub mod avro;
pub mod bson;
mod calendar;
mod decimal;
pub mod envelope;
pub mod extract;
pub mod java;
mod java_escapes;
pub mod matching;
pub mod messages;
pub mod project;
#[cfg(feature = "python")]
mod python;
mod spelling;
mod text;
pub mod typed;
pub mod unwrap;
