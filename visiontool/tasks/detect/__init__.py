"""Boxes, from a grid of anchors."""
