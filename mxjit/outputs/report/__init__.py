"""A model for people: the summary, tables, the fitted formula, plots, and HTML for notebooks."""
