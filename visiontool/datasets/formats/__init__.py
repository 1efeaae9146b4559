"""The readers. Each has a `find`, which gives the splits of a set that it recognises."""
