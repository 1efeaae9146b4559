"""Scoring a model, or a file of predictions, against a data set; and reporting the result."""
