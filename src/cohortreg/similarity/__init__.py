"""How well sampled images agree, and which way each should move."""
