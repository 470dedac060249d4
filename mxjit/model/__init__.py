"""Plain data: what a model is, apart from how it was read, fitted or shown."""
