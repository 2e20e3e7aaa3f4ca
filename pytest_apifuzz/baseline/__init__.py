"""Recording how an API behaves today, and comparing a later version with that."""

SMALLEST = "the smallest request"
"""The name of each operation's plainest scenario."""
OF_A_CHECK = "a check: "
"""How the name of a scenario starts that one of the checks has sent."""
