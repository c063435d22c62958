"""The stages that keep state from one message to the next."""
