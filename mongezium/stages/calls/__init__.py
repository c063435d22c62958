"""The stages that call a server other than MongoDB."""
