"""The schemas of every concern. Events, commands and row sections are gathered from here."""

from deadreckon.schemas.concerns.admission import ADMISSION
from deadreckon.schemas.concerns.consolidation import CONSOLIDATION
from deadreckon.schemas.concerns.daemons import DAEMONS
from deadreckon.schemas.concerns.devices import DEVICES
from deadreckon.schemas.concerns.fleets import FLEETS
from deadreckon.schemas.concerns.gangs import GANGS
from deadreckon.schemas.concerns.launches import LAUNCHES
from deadreckon.schemas.concerns.permits import PERMITS
from deadreckon.schemas.concerns.preemption import PREEMPTION
from deadreckon.schemas.concerns.preparation import PREPARATION
from deadreckon.schemas.concerns.provisioning import MARKET, PROVISIONING
from deadreckon.schemas.concerns.volumes import VOLUME_BINDING

CONCERN_SCHEMAS = (
    LAUNCHES,
    PERMITS,
    FLEETS,
    MARKET,
    CONSOLIDATION,
    PREEMPTION,
    DAEMONS,
    ADMISSION,
    PROVISIONING,
    PREPARATION,
    VOLUME_BINDING,
    DEVICES,
    GANGS,
)
