"""A state machine that gives a survey its commands in any order, under faults, and checks it after each."""
