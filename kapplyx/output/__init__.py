"""The only code that prints. Data goes to stdout; progress, warnings and errors go to stderr."""
