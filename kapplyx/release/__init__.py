"""A whole run over many objects: plan, write, wait, and prune or roll back."""
