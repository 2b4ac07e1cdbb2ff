"""Text from strangers, made safe to show in a terminal."""

from webcensus.report.plain_text import printable

__all__ = ["printable"]
