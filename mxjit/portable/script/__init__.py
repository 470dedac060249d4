"""The commands of an exported script. They need torch, and only scripts run them.

They choose by testing the constants of `settings.py`. The exporter knows their values, so it keeps only the branch that
is taken, if the test is made of settings alone and has no `elif`.
"""
