"""The lab's deep web: sites with forms and databases."""
