"""Recording how an API behaves today, and comparing a later version with that."""
