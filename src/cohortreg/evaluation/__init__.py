"""How good a registration is. Methods never import this, so they cannot see ground truth."""
