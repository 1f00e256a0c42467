"""Times and counts that limit disruption, as the policy and the pools both state them."""

import re
from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from deadreckon.schemas.base import quoted
from deadreckon.schemas.declarations import PolicySection

Weekday = Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)


def _time_of_day(value: object) -> object:
    if not (isinstance(value, str) and re.fullmatch("([01][0-9]|2[0-3]):[0-5][0-9]|24:00", value)):
        raise ValueError(f'should be a time of day in quotes, such as "22:00", not {quoted(value)}')
    return value


def _node_limit(value: object) -> object:
    if not re.fullmatch("[0-9]{1,9}|(100|[0-9]{1,2})%", str(value)):
        raise ValueError(f"should be a count of nodes or a percentage, such as 2 or 10%, not {quoted(value)}")
    return value


TimeOfDay = Annotated[str, BeforeValidator(_time_of_day)]
NodeLimit = Annotated[int | str, BeforeValidator(_node_limit)]


class WeeklyWindow(PolicySection):
    days: tuple[Weekday, ...] = Field(WEEKDAYS, min_length=1, description="The days on which it opens.")
    start: TimeOfDay = Field("00:00", description="In UTC.")
    end: TimeOfDay = Field("24:00", description="In UTC. If it is before `start`, it is on the next day.")

    @model_validator(mode="after")
    def _has_a_length(self) -> Self:
        if self.start == self.end:
            raise ValueError("start and end are the same; leave both out for the whole day")
        return self
