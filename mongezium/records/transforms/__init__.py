"""Changes to a format's records: a file or folder for each transform."""
