"""One module for each fact, or one folder with a module `fact` and its rules. `core` is what they share."""
