"""A network taken out of the pipeline: to list its layers, to draw what it sees, to export it."""
