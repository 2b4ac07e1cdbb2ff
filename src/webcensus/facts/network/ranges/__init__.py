"""Address databases that are text tables of ranges."""
