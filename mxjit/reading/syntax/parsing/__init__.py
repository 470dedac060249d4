"""Stage 6: matches each statement against the grammar, and builds its tree."""
