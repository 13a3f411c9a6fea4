"""Simulated data with known misalignment."""
