"""The numerical methods behind the ops `solve`, `solve_back` and `root`.

jobs      which entries share a solve, and the times at which it stops
stepping  adaptive Runge-Kutta steps, for many jobs at once
adjoint   the way back, for the gradient of many parameters
roots     bracketing and refining a root
bodies    an op's body, run on NumPy arrays

All but the last work on torch's tensors too, and exported scripts carry them. Decisions are always made in NumPy.
"""
