"""From what was observed to the table `hosts`. It needs no network."""
