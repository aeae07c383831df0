"""`snowray init`: the genesis, keys and configs of a validator network."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from snowray.cli.options import OK, Json, Share, Subnet, show
from snowray.cli.validators import DEFAULT_VALIDATOR_FLAGS, ValidatorFlags
from snowray.errors import InputError
from snowray.finality.parameters import DEFAULT_BITS, DEFAULT_MAX_FAULTY

DEFAULT_NODES, DEFAULT_PORT = 5, 7700
BasePort = Annotated[
    int, Parameter(help="Node i of N serves clients on this port + i, and peers on this port + N + i.")
]
Rule = Annotated[
    Literal["ray-bft", "ray-async"],
    Parameter(
        help="How validators agree. ray-async is slower and tolerates less, but older releases run it."
    ),
]
MaxFaulty = Annotated[
    Share,
    Parameter(help="The share of stake that may lie, below 1/2. Default: 1/3, or 0.2 under ray-async."),
]
AppState = Annotated[
    Path | None, Parameter(help="A JSON file of the application's opening state, for the genesis.")
]


def read_app_state(file: Path) -> bytes:
    from snowray.node.app_state import canonical_state
    from snowray.node.home import read_file

    return read_file(file, canonical_state)


def init(
    directory: Annotated[Path, Parameter(help="A new or empty directory.")],
    /,
    *,
    nodes: Annotated[int | None, Parameter(help="A count of equal validators. Default: 5.")] = None,
    validators: Annotated[str | None, Parameter(help="A file of stakes, instead of --nodes.")] = None,
    subnet: Subnet = None,
    base_port: BasePort = DEFAULT_PORT,
    rule: Rule = "ray-bft",
    max_faulty: MaxFaulty = None,
    sampling: Annotated[
        bool,
        Parameter(help="Allow random samples of the votes. Above 128 validators, ray-async always samples."),
    ] = False,
    bits: Annotated[
        float, Parameter(help="With sampling, a height forks with probability at most 2^-BITS.")
    ] = DEFAULT_BITS,
    slot_ms: Annotated[
        int | None,
        Parameter(
            help="How often a stuck height is tried again. Default: 2,000 between hosts. On one machine, "
            "50 for each validator and at least 1,000."
        ),
    ] = None,
    round_ms: Annotated[
        int | None, Parameter(help="Make the slot at least this long. Validators do not wait for rounds.")
    ] = None,
    block_bytes: Annotated[
        int | None, Parameter(help="The most bytes of transactions in a block. Default and most: 1,048,576.")
    ] = None,
    block_transactions: Annotated[
        int | None, Parameter(help="The most transactions in a block. Default and most: 5,000.")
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
    app_state: AppState = None,
    json: Json = False,
    reading: ValidatorFlags = DEFAULT_VALIDATOR_FLAGS,
) -> int:
    """Make a validator network: its genesis, and each node's config and key.

    Prints which guarantee the chain has, and how many validators may fail. Never overwrites.
    """
    from snowray.node import founding
    from snowray.node.address import parse_address
    from snowray.node.init_report import describe_network, describe_operator

    choices = founding.Choices(max_faulty, bits, round_ms, slot_ms, sampling, rule)
    if block_bytes is not None:
        choices = choices._replace(block_bytes=block_bytes)
    if block_transactions is not None:
        choices = choices._replace(block_transactions=block_transactions)
    if app_state is not None:
        choices = choices._replace(app_state=read_app_state(app_state))
    if address is not None:
        # Scripts for older releases may spell out what was then the default.
        is_default = choices in (founding.Choices(), founding.Choices(DEFAULT_MAX_FAULTY))
        if not is_default or (nodes, validators, certificates) != (None, None, None):
            raise InputError("--address makes one key, and takes only --base-port. The genesis sets the rest")
        founding.found_operator(directory, parse_address(address), base_port)
        show(*describe_operator(directory, parse_address(address)), json=json)
        return OK
    if nodes is not None and (validators is not None or certificates is not None):
        raise InputError("give --nodes or a list of validators, not both")
    stakes = None if validators is None else _read_stakes(validators, subnet, reading)
    if certificates is not None:
        charter = founding.found_shared(directory, certificates, stakes, choices)
    else:
        stakes = stakes or founding.equal_stakes(DEFAULT_NODES if nodes is None else nodes)
        charter = founding.found_local(directory, stakes, base_port, choices)
    show(*describe_network(directory, charter, None if certificates else base_port), json=json)
    return OK


def _read_stakes(source: str, subnet: str | None, reading: ValidatorFlags) -> dict[str, int]:
    from snowray.node.founding import equal_stakes, named_stakes

    found = reading.read(source, subnet)
    count = found.stakes
    return equal_stakes(count) if isinstance(count, int) else named_stakes(found)
