"""Read and check all input, before anything is written."""
