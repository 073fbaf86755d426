"""Every fault that the scoreboard plants, in a file for each family."""

from . import attention, elementwise, image, linear, norms

FAULTS = [fault for family in (attention, elementwise, image, linear, norms) for fault in family.FAULTS]
