"""What a run with `--chart` does before it is like any other: render the chart, and take a Helm release over."""
