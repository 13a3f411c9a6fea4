"""Registration networks, their losses and their training, with no files in sight."""
