"""Seven plausible mistakes, each of which lets the chain fork. Each function patches one in."""

from snowray.node.rounds.ballot import Ballot
from snowray.node.rounds.committee import Committee
from snowray.node.rounds.machine import Machine
from snowray.node.rounds.messages import Answer, Query
from snowray.node.rounds.poll import Poll


def answer_with_the_current_value(patch):
    on_query = Machine._on_query

    def mistaken(self, peer, query):
        on_query(self, peer, query)
        ballot, answered = self._ballot, vars(self._ballot).setdefault("answered", set())
        other_round = ballot.vote is None or ballot.vote.round != query.round
        if query.height == self.height and other_round and (peer, query.round) not in answered:
            answered.add((peer, query.round))
            self._send(peer, Query(query.height, query.round, ballot.stance))

    patch.setattr(Machine, "_on_query", mistaken)


def apply_a_poll_late(patch):
    """A poll that gets a late reply is drawn again with it, and applied at the next chance."""
    hear, close = Ballot.hear, Ballot.close

    def mistaken_hear(self, peer, query):
        hear(self, peer, query)
        replies = vars(self).get("closed", {}).get(query.round)
        if query.height == self.height and replies and peer not in replies:
            replies[peer] = query.answer
            vars(self).setdefault("late", set()).add(query.round)

    def mistaken_close(self, finals, checked):
        vars(self).setdefault("closed", {})[self.vote.round] = self.replies
        record = close(self, finals, checked)
        for round in sorted(vars(self).pop("late", ())):
            guide = self._committee.guide(self.height, round)
            poll = Poll(self._committee, self.closed[round], guide, self._random_bits)
            if self.final is None:
                self._apply(poll, round, poll.target(checked))
        return record

    patch.setattr(Ballot, "hear", mistaken_hear)
    patch.setattr(Ballot, "close", mistaken_close)


def count_missing_replies_against(patch):
    votes = Poll.votes

    def mistaken(self, block):
        return {**votes(self, block), b"missing": self.k - self.named.total()}

    build = Poll.__init__

    def remembering_k(self, committee, *arguments):
        build(self, committee, *arguments)
        self.k = committee.certificate.k

    patch.setattr(Poll, "__init__", remembering_k)
    patch.setattr(Poll, "votes", mistaken)


def count_leaners_as_evidence(patch):
    patch.setattr(Poll, "votes", lambda self, block: {**self.named, block: self.named[block]})


def forget_a_hold_on_restart(patch):
    restore = Ballot.restore

    def mistaken(self, vote):
        restore(self, vote)
        self.stance = Answer(vote.answer.block)

    patch.setattr(Ballot, "restore", mistaken)


def let_holders_follow_the_target(patch):
    apply = Ballot._apply

    def mistaken(self, poll, round, target):
        if self.stance.holding and target not in (None, self.stance.block):
            self.stance = Answer(target)
        return apply(self, poll, round, target)

    patch.setattr(Ballot, "_apply", mistaken)


def catch_up_at_exactly_max_faulty(patch):
    patch.setattr(Committee, "includes_honest", lambda self, some: self.stake(some) >= self.faulty_stake)


MISTAKES = [
    answer_with_the_current_value,
    apply_a_poll_late,
    count_missing_replies_against,
    count_leaners_as_evidence,
    forget_a_hold_on_restart,
    let_holders_follow_the_target,
    catch_up_at_exactly_max_faulty,
]
