"""What exported scripts carry with them: mxjit runs this code, and the exporter copies the definitions a model needs.

All that is copied lands in one file, so two definitions share a name only if one is a stand-in, and no import renames.
Annotations are evaluated there, so they name only what comes earlier. The code may use torch, NumPy, pandas, the
standard library and, of the rest of mxjit, only what `script/stand_ins.py` replaces.
"""
