"""Decisions about objects, as pure functions. Nothing here sends a request or prints."""
