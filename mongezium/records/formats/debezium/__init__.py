"""`format: debezium`."""
