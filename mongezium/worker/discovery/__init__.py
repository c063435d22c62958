"""Finds the collections that patterns and manifests stand for."""
