"""The counting of `ray-bft`, written slowly from docs/rules/spec-ray-bft.md. It imports nothing of Snowray's.

A vote is a pair of a view and a block, or None. Reports and answers are dicts. `stakes` is by member.
"""

from fractions import Fraction
from hashlib import sha256, sha512

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


def number(value):
    return value.to_bytes(8, "big")


def vote_bytes(vote):
    return bytes(41) if vote is None else b"\x01" + number(vote[0]) + vote[1]


def report_text(chain, set_number, report):
    place = chain + number(set_number) + number(report["height"])
    if report["final"] is not None:
        return b"snowray final 2\x00" + place + report["final"]
    votes = vote_bytes(report["precommit"]) + vote_bytes(report["prevote"])
    return b"snowray report 1\x00" + place + number(report["view"]) + votes + number(report["other"])


def lead_text(chain, set_number, height, view, block, reports):
    joined = b""
    for report in reports:
        joined += b"\x00" if report["final"] is None else b"\x01"
        joined += report["key"] + report["signature"] + report_text(chain, set_number, report)
    place = chain + number(set_number) + number(height) + number(view)
    return b"snowray lead 1\x00" + place + block + sha256(joined).digest()


def is_signed(key, signature, text):
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, text)
    except InvalidSignature:
        return False
    return True


class PlainSet:
    def __init__(self, stakes, max_faulty):
        self.stakes, self.f = stakes, Fraction(max_faulty)
        self.q = (1 + self.f) / 2

    def share(self, members):
        return Fraction(sum(self.stakes[member] for member in set(members)), sum(self.stakes.values()))

    def leader(self, chain, height, view):
        digest = sha512(b"leader" + chain + number(height) + number(view)).digest()
        ticket = int.from_bytes(digest, "big") % sum(self.stakes.values())
        for member, stake in self.stakes.items():
            if ticket < stake:
                return member
            ticket -= stake
        raise AssertionError

    def is_void(self, precommit, reports):
        """R2."""
        view, block = precommit
        against = []
        for report in reports:
            if report["final"] is not None:
                shows = report["final"] != block
            elif report["prevote"] is None:
                shows = False
            elif report["prevote"][1] != block:
                shows = report["prevote"][0] > view
            else:
                shows = report["other"] > view
            if shows:
                against.append(report["key"])
        return self.share(against) > self.f

    def allows(self, report, block, reports):
        """R3."""
        if report["final"] is not None:
            return report["final"] == block
        precommit = report["precommit"]
        return precommit is None or precommit[1] == block or self.is_void(precommit, reports)

    def justify(self, reports, block):
        """R4, for true reports."""
        return self.share(one["key"] for one in reports if self.allows(one, block, reports)) > self.q

    def are_true(self, chain, set_number, height, view, reports):
        return len({one["key"] for one in reports}) == len(reports) and all(
            one["key"] in self.stakes
            and one["height"] == height
            and (one["final"] is not None or one["view"] == view)
            and is_signed(one["key"], one["signature"], report_text(chain, set_number, one))
            for one in reports
        )


class PlainTally(PlainSet):
    """It keeps every answer, and counts afresh for each question. A liar's first word on a matter stands."""

    def __init__(self, stakes, max_faulty):
        super().__init__(stakes, max_faulty)
        self.answers = {member: [] for member in stakes}

    def final(self, member):
        return next((one["final"] for one in self.answers[member] if one["final"] is not None), None)

    def counts_for(self, member, kind, vote):
        """Its latest vote of that kind, or V5."""
        if self.final(member) is not None:
            return self.final(member) == vote[1]
        votes = [one[kind] for one in self.answers[member] if one[kind] is not None]
        return vote == max(votes, key=lambda one: one[0], default=None)

    def has_quorum(self, kind, vote):
        return self.share(member for member in self.stakes if self.counts_for(member, kind, vote)) > self.q

    def is_final(self, block, views):
        """V4."""
        sayers = [member for member in self.stakes if self.final(member) == block]
        return self.share(sayers) > self.f or any(self.has_quorum("precommit", (one, block)) for one in views)

    def wanting(self, view):
        heard = self.answers.items()
        return self.share(member for member, some in heard if any(one["wants"] >= view for one in some))
