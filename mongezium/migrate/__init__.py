"""Taking a connector over from Kafka Connect. A worker makes the proof, and the command makes the switch."""
