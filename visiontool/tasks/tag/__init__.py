"""Every label that applies."""
