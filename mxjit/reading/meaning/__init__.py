"""From a syntax tree to a graph: which scripts are indices, which symbols are data, and what is computed when."""
