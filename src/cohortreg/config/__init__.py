"""Settings, validated alike for the command, the Python API and the Snakefile."""
