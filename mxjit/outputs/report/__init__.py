"""The parameter table, the fitted formula and the plots."""
