"""The options of the formats and of the converters."""
