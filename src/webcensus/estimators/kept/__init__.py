"""The columns of a user's table, which are stored as text: the one type and convention of each."""
