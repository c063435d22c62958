"""The settings behind a mapping's keys, other than its formats and transforms."""
