"""Initial-value problems and implicit equations. Their derivatives are in `passes/sensitivities.py`.

building     equations in stand-ins -> the ops `solve` and `root`
switches     a right side that switches -> modes and guards
failures     which state failed, and when
"""
