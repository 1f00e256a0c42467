"""The settings in which two policies differ."""

from deadreckon.schemas.base import Json
from deadreckon.schemas.policy import Policy


def plain(sections: Json) -> Json:
    """A policy's JSON, with 30 for 30.0."""
    return {
        section: {name: int(v) if isinstance(v, float) and v.is_integer() else v for name, v in settings.items()}
        for section, settings in sections.items()
    }


def policy_changes(current: Policy, wanted: Policy, stated: Json | None = None) -> list[Json]:
    """`backToDefault` marks a setting that changes only because `stated`, by default `wanted`'s, leaves it out."""
    before, stated = plain(current.to_json()), wanted.stated() if stated is None else stated
    # A setting that is not set, such as `placement.profiles`, is left out of a policy's JSON.
    after = {section: dict.fromkeys(before[section]) | each for section, each in plain(wanted.to_json()).items()}
    return [
        {
            "setting": f"{section}.{name}",
            "from": before[section].get(name),
            "to": value,
            "backToDefault": name not in stated.get(section, {}),
        }
        for section, settings in after.items()
        for name, value in settings.items()
        if value != before[section].get(name)
    ]
