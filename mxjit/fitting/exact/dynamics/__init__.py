"""Formulas that hold differential or implicit equations.

equations  the equations written out in single numbers, with the states as unknowns
sizes      random starts, from the sizes that the equations' terms must have
search     the search for the best optimum
origins    the doubt about rows before the start
"""
