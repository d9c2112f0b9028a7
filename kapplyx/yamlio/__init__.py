"""YAML and JSON as kubectl reads them. No message from here quotes a value, which might be a secret."""
