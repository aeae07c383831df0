"""What liars say under `ray-bft`: split votes, and false ages, final answers, reports and leads."""

from collections import defaultdict

from msgspec.structs import replace

from snowray.protocol.agreement.ray_bft.messages import Answer, Ask, Follow, Lead, Report, Vote
from tests.protocol.faults import oracle
from tests.protocol.faults.ray_bft import reports

OTHER_CHAIN = b"another chain with the same keys"
_FLAWS = ("too few", "earlier view", "other height", "other chain", "twice", "forged")
_OLD = 2**40
"""An age that makes any vote count in any sample."""


class BftLies:
    HEARD = (Answer, Ask, Report, Lead)

    def __init__(self, world, liars):
        self._world = world
        self._liars = liars
        self._rng = world.rng
        self._chain = world.observer.chain
        self._latest = {}
        """At each height, the first honest prevote of the latest view that has one."""
        self._reports = defaultdict(dict)
        """The honest reports that they have seen, by height and view."""
        self._done = set()

    def _is_new(self, *deed):
        is_new = deed not in self._done
        self._done.add(deed)
        return is_new

    def _leader(self, height, view):
        return reports.leader(self._chain.id, self._chain.seats(height).stakes, height, view)

    def _signed_report(self, liar, height, view, *fields, **named):
        return reports.signed_report(
            self._chain.id, self._chain.seats(height), liar, height, view, *fields, **named
        )

    def _final(self, liar, height, wants, block):
        signature = self._signed_report(liar, height, 0, final=block).signature
        return Answer(height, wants, final=block, signature=signature)

    def _note(self, answer):
        latest = self._latest.get(answer.height)
        if answer.prevote and (latest is None or answer.prevote.view > latest.view):
            self._latest[answer.height] = answer.prevote

    def greet(self, liar, victim):
        """Where validators tell only their followers, the liars follow. They also vote before anyone asks."""
        if self._world.plan.polls != "everyone followed":
            self._liars.say(liar, victim, Follow(True))
        self._answer(liar, victim, Answer(victim.machine.height))

    def help(self, liar, sender, answer):
        """They want what it wants, vote with the latest honest prevote, and void all that they can."""
        if type(answer) is not Answer or answer.final is not None:
            return
        say, height, wants = self._liars.say, answer.height, answer.wants
        if height <= len(self._chain):
            say(liar, sender, self._final(liar, height, wants, self._chain.hashes[height - 1]))
            return
        self._note(answer)
        vote = self._latest.get(height)
        say(liar, sender, Answer(height, wants, vote, vote))
        if wants and self._leader(height, wants) == sender.key:
            say(liar, sender, self._signed_report(liar, height, wants, None, Vote(wants, oracle.ZERO)))

    def deceive(self, liar, victim, message):
        match message:
            case Answer(final=None):
                self._note(message)
                self._answer(liar, victim, message)
                if message.wants and self._is_new("report", liar, message.height, message.wants):
                    self._report(liar, message.height, message.wants)
            case Ask(height):
                self._answer(liar, victim, Answer(height))
            case Report(height, view, key):
                self._reports[height, view][key] = message
                self._lead(liar, victim, height, view)
            case Lead(view, block) if self._is_new("spoil", block.height, view):
                honest = (one for one in message.reports if one.key in self._world.nodes and not one.final)
                self._reports[block.height, view].update((one.key, one) for one in honest)
                self._spoil(liar, message)

    def _any_block(self, height, own=None):
        rivals = self._liars.rivals(height, own)
        return (
            self._rng.choice(rivals[:3]) if rivals and self._rng.random() < 0.85 else self._rng.randbytes(32)
        )

    def _votes(self, victim, heard):
        """What to tell it, where None is no vote. Each is told as a prevote, and often as a precommit too."""
        liars, rng, height = self._liars, self._rng, heard.height
        own = heard.prevote or self._latest.get(height)
        view, favoured = own.view if own else 0, victim.key in liars.favoured
        match liars.tactic:
            case "flatter":
                return [own]
            case "oppose":
                return [Vote(view, self._any_block(height, own and own.block))]
            case "sides":
                return [Vote(view, block) for block in liars.twins(height)[favoured:][:1]]
            case "tease":
                return [own if favoured else None]
            case "withdraw":
                return [own] * (victim.key == min(liars.favoured))
            case "two-faced":
                return rng.sample([own, Vote(view, self._any_block(height, own and own.block))], 2)
        blocks = (self._any_block(height) for _ in range(rng.randrange(3)))
        return [Vote(rng.choice([0, view, heard.wants, heard.wants + 1, 2**62]), block) for block in blocks]

    def _answer(self, liar, victim, heard):
        rng, height, seats = self._rng, heard.height, self._chain.seats(heard.height)
        wants = heard.wants
        if rng.random() < 0.1 and not seats.above(1 - seats.finalize, self._world.plan.liars):
            # Past 1 − q they could drive views to where time-outs never end, and progress is not promised.
            wants = rng.choice([wants + 1, 2**62])
        for vote in self._votes(victim, heard):
            if vote and rng.random() < 0.07:
                answer = self._final(liar, height, wants, vote.block)
                answer = rng.choice([answer, answer, replace(answer, signature=bytes(64))])
            elif vote or wants:
                precommit = rng.choice([vote, vote, None, vote and Vote(wants, vote.block)])
                age, late, sits_out = rng.choice([0, _OLD, _OLD]), rng.random() < 0.2, rng.random() < 0.1
                answer = Answer(height, wants, vote, precommit, age, age, late, sits_out)
            else:
                continue
            self._liars.must_repent = True
            self._liars.say(liar, victim, answer)

    def _false_report(self, liar, height, view):
        rng = self._rng
        precommit, prevote = (
            rng.choice([None, Vote(rng.choice([0, view - 1, view, 2**62]), self._any_block(height))])
            for _ in "ab"
        )
        return self._signed_report(liar, height, view, precommit, prevote, rng.choice([0, view]))

    def _report(self, liar, height, view):
        leader = self._world.nodes.get(self._leader(height, view))
        if leader is not None and self._liars.tactic != "withdraw":
            report = self._false_report(liar, height, view)
            false = (replace(report, key=leader.key), replace(report, signature=bytes(64)))
            self._liars.must_repent = True
            self._liars.say(liar, leader, self._rng.choice([report] * 6 + [*false]))

    def _lead(self, liar, reporter, height, view):
        """Once the reports can be a quorum, each side is led to another block. Before that, they cheat."""
        chain, seats, rng = self._chain.id, self._chain.seats(height), self._rng
        against = Vote(rng.choice([view - 1, view]), self._any_block(height))
        members = [key for key in self._world.plan.liars if key in seats.stakes]
        own = [self._signed_report(key, height, view, None, against, view) for key in members]
        true = [*self._reports[height, view].values(), *own]
        blocks = list(dict.fromkeys(self._liars.rivals(height, None)))
        rng.shuffle(blocks)
        if seats.above(seats.finalize, [one.key for one in true]):
            allowed = [block for block in blocks if reports.justify(chain, seats, height, view, block, true)]
            blocks, victims = allowed if rng.random() < 0.8 else blocks, self._world.running()
        elif rng.random() < 0.4:
            true, victims = self._flawed(height, view, true), [reporter]
        else:
            return
        for victim in victims if blocks else ():
            if self._liars.tactic == "withdraw" and victim.key not in self._liars.favoured:
                continue
            block = self._liars.find(blocks[-(victim.key in self._liars.favoured)])
            if victim.machine.height == height and rng.random() < 0.05:
                block = self._liars.find(self._liars.invalid(liar, victim))
            if block is not None and self._is_new("lead", victim.key, height, view):
                self._world.observer.totals["leads by liars"] += 1
                self._liars.say(liar, victim, reports.signed_lead(chain, seats, liar, view, block, true))

    def _flawed(self, height, view, true):
        """Too few reports, padded with ones that must not count."""
        seats, reported = self._chain.seats(height), {one.key for one in true}
        missing = [key for key in seats.stakes if key not in reported]
        match self._rng.choice(_FLAWS):
            case "earlier view":
                padding = self._reports[height, view - 1].values()
            case "other height":
                padding = self._reports[height - 1, view].values()
            case "other chain":
                padding = [reports.signed_report(OTHER_CHAIN, seats, key, height, view) for key in missing]
            case "forged":
                padding = [Report(height, view, key, None, None, 0, None, bytes(64)) for key in missing]
            case "twice":
                return true * 3
            case _:
                padding = []
        return true + [one for one in padding if one.key in missing]

    def _spoil(self, liar, lead):
        """Pass on an honest lead with a change that its signature covers, or one that it does not."""
        spoilt = (replace(lead, block=replace(lead.block, signature=bytes(64))), replace(lead, reports=()))
        for victim in self._world.some() if self._rng.random() < 0.3 else ():
            self._liars.say(liar, victim, self._rng.choice(spoilt))

    def meddle(self, liar, victim, height, block):
        """At any height, and under either rule."""
        vote = Vote(self._rng.randrange(2), block)
        said = (
            Ask(height),
            Follow(False),
            Answer(height, 1, vote, vote, late=True),
            Answer(height, final=block),
        )
        self._liars.must_repent = True
        self._liars.say(liar, victim, self._rng.choice(said))
