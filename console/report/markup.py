"""Elements are built as a tree and never from strings, so whatever a cluster's users wrote stays text."""

from xml.etree.ElementTree import Element

from deadreckon.console.logs import printable


def element(tag: str, *children: Element | str | None, **attributes: object) -> Element:
    """`tag` may name classes, as in `p.quiet`. In an attribute's name, _ stands for -."""
    name, *classes = tag.split(".")
    made = Element(name, {key.replace("_", "-"): printable(str(value)) for key, value in attributes.items()})
    if classes:
        made.set("class", " ".join(classes))
    for child in children:
        if isinstance(child, Element):
            made.append(child)
        elif child and len(made):
            made[-1].tail = (made[-1].tail or "") + printable(child)
        elif child:
            made.text = (made.text or "") + printable(child)
    return made
