"""Formulas with a table of parameters, such as `A[g] e^{-kt}`, in time that is linear in the number of groups.

A row depends only on its own group's entries and on the shared ones, so the Jacobian is block diagonal with a border.
"""
