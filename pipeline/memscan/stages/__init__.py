"""The Ray side of each command. Nothing outside this package imports Ray."""
