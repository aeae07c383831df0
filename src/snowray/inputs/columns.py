"""The names of a validator set's columns: a table's headings, and the keys of JSON."""

from typing import NamedTuple

from snowray.inputs.table import Column

WITH_DELEGATIONS = "votingpower votingweight totalweight totalstake"
VAGUE = "amount balance share shares"
"""Names that are a stake only where there is no better one."""

STAKE = Column(
    "stake",
    [
        WITH_DELEGATIONS,
        "weight weights stake stakes stakeamount power tokens staked stakedamount activatedstake",
        "amountstaked activestake bondedtokens",
        VAGUE,
    ],
    "--stake-column",
)
ID = Column(
    "id",
    [
        *("nodeid", "validatorid", "id", "validator", "node", "address", "validatoraddress"),
        *("operatoraddress", "pubkey", "publickey", "identity", "name", "validatorname", "nodename"),
        *("moniker", "votepubkey", "voteaccountpubkey", "voteaccount", "nodepubkey", "identitypubkey"),
        "accountid",
    ],
    "--id-column",
)
OWNER = Column(
    "owner",
    [
        *("owner", "operator", "entity", "organization organisation", "rewardaddress rewardaddresses"),
        *("validationrewardowner", "rewardowner", "deactivationowner", "remainingbalanceowner"),
        # One Solana node can hold several vote accounts.
        *("nodepubkey", "identitypubkey"),
    ],
    "--owner-column",
)
DELEGATED = Column("delegated stake", ["delegatorweight", "amountdelegated"])
SUBNET = Column("subnet", ["subnetid", "l1id", "subnet"])


class Columns(NamedTuple):
    stake: Column = STAKE
    id: Column = ID
    owner: Column = OWNER
    delegated: Column = DELEGATED
    subnet: Column = SUBNET

    @classmethod
    def chosen(cls, stake: str | None, id: str | None, owner: str | None) -> "Columns":
        """The usual names, but for those that the user gave."""
        return cls(STAKE.headed(stake), ID.headed(id), OWNER.headed(owner))
