"""Stage 1: from text to a flat list of pieces."""
