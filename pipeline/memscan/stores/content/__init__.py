"""Pure tests of what pixels, numbers and text hold, whatever file they came from."""
