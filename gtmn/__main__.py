"""`python -m gtmn`, which also works in a Ray job's uploaded working directory."""

from gtmn.cli import main

main()
