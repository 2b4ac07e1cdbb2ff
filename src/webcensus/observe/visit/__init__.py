"""One name's visit: from its address to the facts of its front page."""
