"""Raw BSON, and its translation to JSON. The Python modules are the twins of those in `native/`."""
