"""Minibatch Adam: one trainer for every back end."""
