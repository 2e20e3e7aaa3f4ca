"""The phase `guided`: a search that an in-process app's own code steers. Start at `strategy.py`."""
