"""Grids, images and transforms. Every position is in RAS millimetres."""
