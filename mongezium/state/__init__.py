"""What the worker stores in Kafka. `table.py` lists every kind of record."""
