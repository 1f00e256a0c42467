"""A released import path. The code is in `schemas.kinds`."""

from deadreckon.schemas.kinds.pod_requests import Amounts
from deadreckon.schemas.kinds.pod_shape import host_port, shape_of
from deadreckon.schemas.kinds.selectors import node_terms, selector_of

__all__ = ["Amounts", "host_port", "node_terms", "selector_of", "shape_of"]
