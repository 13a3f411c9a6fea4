"""Colour scales, shared by the pictures and the page's colour bars."""

HEAT = ((0, 0, 0), (90, 20, 110), (220, 80, 60), (250, 240, 130))
SHRINK_GROW = ((33, 102, 172), (247, 247, 247), (178, 24, 43))
