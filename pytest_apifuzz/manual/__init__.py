"""Replaying by hand: the rules that the `apifuzz` command and the workbench page both go through."""
