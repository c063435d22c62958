"""Tests a registry by itself or against the live services, and changes no data or setting of theirs."""
