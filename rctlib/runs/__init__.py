"""Runs: what to compute (`spec`), where results lie (`store`), and who computes them (`worker`)."""
