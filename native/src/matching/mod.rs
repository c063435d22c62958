//! Decides the conditions of a filter that need no server.
