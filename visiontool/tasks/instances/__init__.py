"""A mask for each detected object, whatever its class."""
