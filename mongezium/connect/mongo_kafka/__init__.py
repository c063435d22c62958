"""The config of MongoDB's source connector."""
