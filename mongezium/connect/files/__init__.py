"""Connectors' configs as files have them."""
