"""The core language, in which nothing is left to guess: its tree, its grammar, its printers and its lowering."""
