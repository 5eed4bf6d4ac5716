"""A small audit with a known answer, drawn from nothing."""
