"""What only a process of our own needs: flags, kubectl's spellings of them, and signals."""
