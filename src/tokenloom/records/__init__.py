"""Files and Python objects to `Records`: blocks of rows, each row with its file and line."""
