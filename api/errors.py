"""What the API raises. Inside, an unreachable broker is a `BadInput` too, and released callers rely on that."""

import contextlib
import re
from collections.abc import Iterator

from deadreckon.schemas.base import BadInput

_FLAG = re.compile(
    r"(?<![\w'\"/-])--(broker|cluster|prefix|since|until|topic|ignore-keys|policy|without-node|add-like|add|namespace)\b"
)
_PLURALS = {"topic": "topics", "without-node": "without_nodes"}


class DeadreckonError(Exception):
    """The base of every error that the API raises."""


class InvalidInput(DeadreckonError, BadInput):
    """An argument, a file, an event or a setting is wrong. Trying again will not help.

    `field` names the argument or the path within the data, if one is to blame, and `problem` says what is wrong.
    """

    def __reduce__(self) -> tuple[type["InvalidInput"], tuple[str, str]]:
        return type(self), (self.field, self.problem)


class NotFound(InvalidInput):
    """The history has no object of that name."""


class WatchFailed(InvalidInput):
    """A producer was given a watch's ERROR event. Changes may be missing, so list again, and watch from that list."""


class BrokerUnreachable(DeadreckonError, ConnectionError):
    """Kafka did not answer in time. Trying again may help."""


class WaitTimedOut(DeadreckonError, AssertionError):
    """A ControlPlane's wait ran out of time. The message says what came instead."""


class BindRejected(DeadreckonError):
    """For a handler of `pod.bind` to raise when no copy of the bind can succeed any more. It frees the pod's space.

    That takes proof: the pod is being deleted or is bound elsewhere, or with `gone`, its UID no longer exists.
    """

    def __init__(self, reason: str, *, gone: bool = False) -> None:
        super().__init__(reason)
        self.reason, self.gone = reason, gone


@contextlib.contextmanager
def public_errors() -> Iterator[None]:
    """Goes around each call into the rest of deadreckon."""
    try:
        yield
    except DeadreckonError:
        raise
    except BadInput as error:
        raise InvalidInput(_as_arguments(error.field), _as_arguments(error.problem)) from None


@contextlib.contextmanager
def broker_errors() -> Iterator[None]:
    """As `public_errors`, around a call that uses Kafka. Apart, so that reading a file never loads Kafka's client."""
    from aiokafka.errors import KafkaError

    from deadreckon.streams.connection import Unreachable, describe, is_refusal

    with public_errors():
        try:
            yield
        except Unreachable as error:
            raise BrokerUnreachable(error.problem) from None
        except (KafkaError, TimeoutError) as error:
            if is_refusal(error):
                raise InvalidInput("", f"Kafka refused us: {describe(error)}") from error
            raise BrokerUnreachable(f"lost the connection to Kafka ({describe(error)})") from error


def _as_arguments(text: str) -> str:
    """Messages are worded for the command line: `--without-node` is `without_nodes=` here."""
    renamed = _FLAG.sub(lambda flag: _PLURALS.get(flag[1], flag[1].replace("-", "_")) + "=", text)
    return renamed.removesuffix("=") if _FLAG.fullmatch(text) else renamed
