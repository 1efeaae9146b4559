"""A reader a format, all giving one sample type."""
