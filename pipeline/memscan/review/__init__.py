"""The offline evidence site on which a reviewer decides each finding. docs/reviewers.md is their guide."""

from memscan.review.site import Site, review

__all__ = ["Site", "review"]
