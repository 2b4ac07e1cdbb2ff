"""From a person's labels to corrected figures."""
