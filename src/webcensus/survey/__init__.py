"""The stages of a survey, and running their shards on processes."""
