"""From candidates to a verdict: verification, calibration, categories and canaries."""
