"""Reading servers' SYN-ACKs from a packet capture."""
