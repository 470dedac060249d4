"""Layers by name. Those with equations of their own are the `.formula` files here."""

from mxjit.reading.meaning.layers.catalogue import lower_layer, takes_head, with_head

__all__ = ["lower_layer", "takes_head", "with_head"]
