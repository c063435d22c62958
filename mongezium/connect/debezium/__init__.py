"""The config of Debezium's MongoDB connector."""
