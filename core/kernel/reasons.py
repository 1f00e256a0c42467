"""Why something is so: a code with data. It becomes English only where it is shown or sent, and is never read back."""

from typing import NamedTuple

from deadreckon.schemas.base import Json


class Reason(NamedTuple):
    code: str
    # For `str.format`. Where a command carries it, rewording it changes a decision, and needs a new logic.
    template: str
    # A few words that name the cause where reasons are counted or listed. By default the whole.
    brief_template: str = ""
    data: tuple[tuple[str, object], ...] = ()
    # It holds until someone changes something.
    is_lasting: bool = False

    def about(self, **data: object) -> "Reason":
        return Reason(self.code, self.template, self.brief_template, (*self.data, *data.items()), self.is_lasting)

    def __str__(self) -> str:
        return self.template.format_map(dict(self.data)) if self.data else self.template

    @property
    def brief(self) -> str:
        return (self.brief_template or self.template).format_map(dict(self.data))

    def to_json(self) -> Json:
        return {"code": self.code, **dict(self.data), **({"lasting": True} if self.is_lasting else {})}
