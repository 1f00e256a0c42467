"""A catalogue of node types in a file."""

from deadreckon.history.text import TextFile, check_decoded
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.pools.objects import CatalogueText

_MOST_CHARACTERS = 32 * 2**20


def read_catalogue(path: str) -> CatalogueText:
    file = TextFile.at(path)
    with file.open() as stream:
        text = stream.read(_MOST_CHARACTERS + 1)
    if len(text) > _MOST_CHARACTERS:
        raise BadInput("", f"{file.name}: is longer than {_MOST_CHARACTERS:,} characters")
    check_decoded(file.name, text, 1)
    return CatalogueText(file.name, text)
