"""Stage 4: finds the equations, declarations and conditions among whatever else the text says."""
