"""The experiments of the papers: data sets with known truth, every method on each, and tables."""
