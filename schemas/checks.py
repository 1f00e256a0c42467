"""A released import path. The code is in `schemas.kinds`."""

from deadreckon.schemas.kinds.pod_checks import checks_of, template_hash

__all__ = ["checks_of", "template_hash"]
