"""One training loop for every task, on cached or live features."""
