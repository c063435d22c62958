"""What should be running, worked out from the registry and the commands. It asks no server."""
