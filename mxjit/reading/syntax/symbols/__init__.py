"""Stage 5: decides what is a name, a product, a function or an entry."""
