"""The strategies that choose which requests an operation gets. The oracles judge the answers."""
