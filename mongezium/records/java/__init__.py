"""What Java does where Kafka Connect leaves it to Java: numbers, dates, the order of maps, and values as text."""
