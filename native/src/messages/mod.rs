//! Turns messages into BSON for stages, and back.
