"""The questions that follow a fit, one to a file. `Fit` has a method for each.

Those that refit or look at the rows need a fit that was made in this process. The others work on a stored model.
"""
