"""Files. Nothing here imports torch, so reading can overlap with its slow import."""
