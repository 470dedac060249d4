"""Initial-value problems and implicit equations.

building     equations in stand-ins -> the ops `solve` and `root`
switches     a right side that switches -> modes and guards
derivatives  their Jacobians and cotangents
failures     which state failed, and when
"""
