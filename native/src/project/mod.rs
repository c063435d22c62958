//! Leaves out, masks and renames the fields of raw events.
