"""Holds batches between reading and committing, in memory and in the spool."""
