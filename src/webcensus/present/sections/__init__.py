"""Plain functions from figures to blocks. They choose and word figures, and work none out."""
