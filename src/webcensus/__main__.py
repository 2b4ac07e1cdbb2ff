"""`python -m webcensus`."""

from webcensus.cli.main import main

main()
