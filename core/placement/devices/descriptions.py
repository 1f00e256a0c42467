"""Devices in words, for `why`."""

from deadreckon.core import words
from deadreckon.core.placement.devices.allocator import positions, suitable
from deadreckon.core.placement.devices.asks import Ask, alternatives_in
from deadreckon.core.placement.devices.stock import DeviceStock
from deadreckon.schemas.kinds.device_requests import ALL


def shortage_on(node: str, ask: Ask, stock: DeviceStock) -> str:
    devices = stock.shelf(node).devices
    if not devices:
        return f"{node} has no devices"
    taken, parts = stock.holdings.taken_among(devices), []
    for alternative in dict.fromkeys(alternatives_in(ask)):
        found = suitable(alternative, devices)
        wanted = "all" if alternative.wanted == ALL else alternative.wanted
        agreeing = " and ".join(attribute for _, attribute in alternative.agrees_on)
        part = f'"{alternative.name}" wants {wanted} of {alternative.device_class}'
        part += f" with equal {agreeing}" if agreeing else ""
        if suited := found.matching.bit_count():
            part += f", and of {suited} that suit it {(found.matching & ~taken).bit_count()} are free"
        elif not found.unsupported:
            part += (
                f", and the selectors of the class and the request pass none of {words.counted(len(devices), 'device')}"
            )
        rivals = {
            claim for each in positions(found.matching & taken) for claim in stock.holdings.rivals(devices[each].id, "")
        }
        part += f" (taken for {words.listed(sorted(rivals))})" if rivals else ""
        part += f"; it fails on {devices[min(found.errors)].id}" if found.errors else ""
        parts.append(part)
    return f"on {node}, {'; '.join(parts[:4])}"
