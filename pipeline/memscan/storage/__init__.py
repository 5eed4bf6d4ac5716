"""Local and S3 locations, locks and atomic writes."""
