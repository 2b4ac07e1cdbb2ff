"""A second look at a page: a headless Chromium runs its scripts, and sends nothing itself."""
