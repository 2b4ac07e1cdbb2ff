"""The two older methods: random addresses, and the overlap of two listings."""
