"""What keeps a run from losing anything unasked. docs/reference/losses.md has the rules."""
