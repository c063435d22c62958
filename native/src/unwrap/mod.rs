//! Writes a document as Debezium's unwrapping does.
