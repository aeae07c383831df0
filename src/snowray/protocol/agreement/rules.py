"""What the rest of the protocol may know of each rule: its messages, its thresholds and its certificate.

The client imports this, so it stays light. `agreements.py` has the rules' state machines.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from snowray.finality.async_certificate import AsyncCertificate
from snowray.finality.bft_certificate import BftCertificate
from snowray.protocol.agreement.ray_async import messages as async_messages
from snowray.protocol.agreement.ray_async import rule as ray_async
from snowray.protocol.agreement.ray_bft import messages as bft_messages
from snowray.protocol.agreement.ray_bft import rule as ray_bft
from snowray.protocol.chain.terms import Terms, Thresholds
from snowray.protocol.wire.messages import RuleName

RuleMessage = async_messages.Message | bft_messages.Message
BULKY_MESSAGES = (bft_messages.Lead,)
"""Those that travel in the lane of blocks."""


class ChainRule(NamedTuple):
    certify: Callable[[int, Terms], AsyncCertificate | BftCertificate]
    """For that many validators."""
    thresholds: Callable[[int, Terms], Thresholds]
    """For that much stake."""
    timed: bool
    """Whether its blocks have a time."""


RULES: Mapping[RuleName, ChainRule] = {
    "ray-async": ChainRule(ray_async.certify, ray_async.thresholds, timed=False),
    "ray-bft": ChainRule(ray_bft.certify, ray_bft.thresholds, timed=True),
}
