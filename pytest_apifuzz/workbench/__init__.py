"""A local page to edit, resend and compare requests. Its rules are in `manual`."""
