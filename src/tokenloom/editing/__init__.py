"""Drop, replace, redact and inject, always into a new corpus or run."""
