//! Writes a document by a schema.
