"""Optimisers that turn similarity into transforms. Lengths scale with the anatomy imaged."""
