"""Stage 3: rewrites a program's statements as equations."""
