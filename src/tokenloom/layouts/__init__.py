"""From document lengths to spans, and from spans to arrays. Only `gather` touches tokens."""
