"""`snowray init`: the genesis, keys and configs of a validator network."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from snowray.cli.options import OK, Json, Subnet, show
from snowray.errors import InputError
from snowray.finality.parameters import DEFAULT_BITS, DEFAULT_MAX_FAULTY

DEFAULT_NODES, DEFAULT_PORT = 5, 7700
BasePort = Annotated[
    int, Parameter(help="Node i of N serves clients on this port + i, and peers on this port + N + i.")
]


def init(
    directory: Annotated[Path, Parameter(help="A new or empty directory.")],
    /,
    *,
    nodes: Annotated[int | None, Parameter(help="A count of equal validators. Default: 5.")] = None,
    validators: Annotated[str | None, Parameter(help="A file of stakes, instead of --nodes.")] = None,
    subnet: Subnet = None,
    base_port: BasePort = DEFAULT_PORT,
    max_faulty: Annotated[
        float, Parameter(help="The share of stake that may lie or be silent.")
    ] = DEFAULT_MAX_FAULTY,
    bits: Annotated[float, Parameter(help="A height forks with probability at most 2^-BITS.")] = DEFAULT_BITS,
    round_ms: Annotated[
        int | None,
        Parameter(help="The length of a round. Default: 25 for five on one machine, 250 between hosts."),
    ] = None,
    address: Annotated[
        str | None,
        Parameter(
            help="Several hosts: make only your own key, for a validator that peers reach at HOST:PORT."
        ),
    ] = None,
    certificates: Annotated[
        Path | None, Parameter(help="Several hosts: make only the genesis, from this folder of NAME.pem.")
    ] = None,
    json: Json = False,
) -> int:
    """Make a validator network: its genesis, and each node's config and key.

    Takes a k that is certified under any delay and finalizes with max-faulty silent. Never overwrites.
    """
    from snowray.node import founding
    from snowray.node.address import parse_address
    from snowray.node.report import describe_network, describe_operator

    terms = founding.Terms(max_faulty, bits, round_ms)
    if address is not None:
        if terms != founding.Terms() or (nodes, validators, certificates) != (None, None, None):
            raise InputError("--address makes one key, and takes only --base-port. The genesis sets the rest")
        founding.found_operator(directory, parse_address(address), base_port)
        show(*describe_operator(directory, parse_address(address)), json=json)
        return OK
    if nodes is not None and (validators is not None or certificates is not None):
        raise InputError("give --nodes or a list of validators, not both")
    stakes = None if validators is None else _read_stakes(validators, subnet)
    if certificates is not None:
        network = founding.found_shared(directory, certificates, stakes, terms)
    else:
        stakes = stakes or founding.equal_stakes(DEFAULT_NODES if nodes is None else nodes)
        network = founding.found_local(directory, stakes, base_port, terms)
    show(*describe_network(directory, network, None if certificates else base_port), json=json)
    return OK


def _read_stakes(source: str, subnet: str | None) -> dict[str, int]:
    from snowray.inputs.validators import read_validators
    from snowray.node.founding import equal_stakes, named_stakes

    found = read_validators(source, subnet)
    count = found.stakes
    return equal_stakes(count) if isinstance(count, int) else named_stakes(found)
