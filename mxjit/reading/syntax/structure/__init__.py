"""Stage 2: nests the pieces by their brackets, commands and scripts."""
