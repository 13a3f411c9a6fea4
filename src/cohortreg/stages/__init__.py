"""Files in, files out: what the command, the Python API and the workflow call."""
