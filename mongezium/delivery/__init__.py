"""What both kinds of task share: their interface, their status, and the way their records get into Kafka."""
