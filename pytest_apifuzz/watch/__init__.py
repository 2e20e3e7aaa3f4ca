"""What an app in this process does with a request: its branches, its comparisons, its SQL, files and commands."""
