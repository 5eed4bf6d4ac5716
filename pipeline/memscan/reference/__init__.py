"""The stored index of a reference, and its migrations."""
