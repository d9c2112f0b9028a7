"""The `sync` command: apply, and then keep it so."""
