"""How close a node is to having the devices that a pod asks for. Constraints between devices are left out."""

from deadreckon.core.placement.devices.allocator import suitable
from deadreckon.core.placement.devices.asks import Alternative, Ask
from deadreckon.core.placement.devices.stock import DeviceStock
from deadreckon.schemas.kinds.device_requests import ALL


def device_share(node: str, ask: Ask, stock: DeviceStock) -> int:
    """In thousandths of such a pod: how many its scarcest request has free devices for."""
    devices = stock.shelf(node).devices
    taken = stock.holdings.taken_among(devices)

    def share(alternative: Alternative) -> int:
        matching = suitable(alternative, devices).matching
        wanted = matching.bit_count() if alternative.wanted == ALL else alternative.wanted
        return 1000 * (matching if alternative.is_admin else matching & ~taken).bit_count() // max(wanted, 1)

    return min((max(map(share, request)) for requests in ask for request in requests), default=1000)
