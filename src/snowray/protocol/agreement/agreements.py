"""Each rule's state machine, by its name."""

from collections.abc import Mapping

from snowray.protocol.agreement.interface import Agreement
from snowray.protocol.agreement.ray_async.agreement import RayAsync
from snowray.protocol.agreement.ray_bft.agreement import RayBft
from snowray.protocol.wire.messages import RuleName

AGREEMENTS: Mapping[RuleName, type[Agreement]] = {"ray-async": RayAsync, "ray-bft": RayBft}
