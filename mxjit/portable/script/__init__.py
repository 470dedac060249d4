"""The commands of an exported script. They need torch, and only scripts run them.

They choose by testing the constants of `settings.py`. The exporter knows their values, so it keeps only the branch that
is taken, where the test is made of settings alone. Such a test may not be part of an `elif` chain.
"""
