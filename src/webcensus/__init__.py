"""An open web survey engine."""
