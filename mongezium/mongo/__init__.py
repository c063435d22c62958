"""The MongoDB client: connections, the catalog and raw change streams."""
