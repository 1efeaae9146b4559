"""A skeleton for each detected object."""
