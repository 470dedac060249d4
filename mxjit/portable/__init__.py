"""What exported scripts carry with them: mxjit runs this code, and the exporter copies the definitions a model needs.

All that is copied lands in one file, so no two definitions here share a name, and none is imported under another.
Annotations are evaluated there, so they name only what comes earlier. The code may use torch, NumPy, pandas, the
standard library and, of the rest of mxjit, only what `script/stand_ins.py` replaces.
"""
