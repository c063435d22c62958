"""Tests a registry against the live services, and changes no data or setting of theirs."""
