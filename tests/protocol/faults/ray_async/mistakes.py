"""Plausible mistakes in `ray-async`, and in what the rules share."""

from functools import partial

from msgspec.structs import replace

from snowray.protocol import host
from snowray.protocol.agreement.ray_async import decision, guiding
from snowray.protocol.agreement.ray_async.ballot import (
    AGAINST,
    DOUBTING,
    HOLDING,
    LEANING,
    NAMING,
    VOUCHING,
    Ballot,
)
from snowray.protocol.agreement.ray_async.decision import Decision
from snowray.protocol.agreement.recovery import Recovery
from snowray.protocol.agreement.sampling import TICK
from snowray.protocol.blocks.catchup import CatchUp
from snowray.protocol.chain.chain import Chain
from snowray.protocol.chain.committee import Committee
from snowray.protocol.machine import Machine
from snowray.protocol.wire.messages import HeightAnswer, HeightQuestion
from tests.protocol.faults.mistakes import around, mistake_in
from tests.protocol.faults.node import CheapCrypto
from tests.protocol.faults.ray_async import scripts

mistake = partial(mistake_in, "ray-async")
FALSE_VOUCH = "counted a vouch|finalized without the evidence"
LEANT_WHILE_BOUND = "leant while a hold was on its disk"
EARLY_CATCH_UP = "on the word of no more than max-faulty|where nobody had finalized"


def also_vouches(patch, condition):
    @around(patch, Ballot, "_vouches")
    def _(true, self, now, poll, peer, reply):
        return true(self, now, poll, peer, reply) or condition(self, now - poll.drawn_at, peer, reply)


@mistake(FALSE_VOUCH, inside=True)
def count_any_hold(patch):
    also_vouches(patch, lambda self, wait, peer, reply: reply.stance is HOLDING)


@mistake(FALSE_VOUCH, inside=True)
def count_a_hold_number_heard_after_the_draws(patch):
    also_vouches(patch, lambda self, wait, peer, reply: self._holds_heard.get(peer, [0])[0] == reply.hold)


@mistake(FALSE_VOUCH, scripts.a_fast_clock_times_a_hold_that_began_just_after_the_draws, inside=True)
def trust_an_age_as_if_clocks_ran_alike(patch):
    also_vouches(
        patch, lambda self, wait, peer, reply: reply.stance is HOLDING and reply.age >= wait + 2 * TICK
    )


def ignore_when_doubt_began(patch, ignored):
    @around(patch, Ballot, "_shows")
    def _(true, self, test, poll, since):
        return true(self, test, poll, 0 if test == ignored else since)


@mistake("let go without the evidence", inside=True)
def let_go_on_polls_from_before_the_doubt(patch):
    ignore_when_doubt_began(patch, AGAINST)


@mistake("gave an answer that it does not have", inside=True)
def vouch_while_doubting(patch):
    @around(patch, Ballot, "answer")
    def _(true, self, now, poll):
        reply = true(self, now, poll)
        if self.stance is DOUBTING:
            return replace(reply, stance=HOLDING, hold=bytes(16), age=now - self._held_at)
        return reply


@mistake(FALSE_VOUCH, inside=True)
def count_doubters_as_vouching(patch):
    also_vouches(patch, lambda self, wait, peer, reply: reply.stance is DOUBTING)


def keep_from_the_last_hold(patch, field, *, restart):
    @around(patch, Ballot, "_begin_hold")
    def _(true, self, now):
        is_meant = self.node.machine is None if restart else self.stance is DOUBTING
        true(self, now)
        disk, true_time = self.node.disk, self.node.world.now
        if is_meant and hasattr(disk, "last_hold"):
            number, began = disk.last_hold
            setattr(self, field, number if field == "hold" else now - (true_time - began))
        disk.last_hold = (self.hold, true_time)


@mistake("used a hold number again")
def keep_the_number_when_holding_again(patch):
    keep_from_the_last_hold(patch, "hold", restart=False)


@mistake("gave an age from before")
def keep_the_age_when_holding_again(patch):
    keep_from_the_last_hold(patch, "_held_at", restart=False)


@mistake("used a hold number again")
def keep_the_number_across_a_restart(patch):
    keep_from_the_last_hold(patch, "hold", restart=True)


@mistake("gave an age from before")
def keep_the_age_across_a_restart(patch):
    keep_from_the_last_hold(patch, "_held_at", restart=True)


@mistake("let go without the evidence", inside=True)
def count_missing_replies_as_naming_another(patch):
    """When a doubter draws its next poll, those who have not answered the last count against it."""

    @around(patch, Ballot, "draw")
    def _(true, self, now, draws):
        for poll in list(self._polls.values())[-1:] if self.stance is DOUBTING else ():
            for peer in poll.weights:
                if peer not in poll.tallies[NAMING].counted:
                    self._hear_against(poll, peer)
        return true(self, now, draws)


@mistake(FALSE_VOUCH)
def count_leaners_as_vouching(patch):
    also_vouches(patch, lambda self, wait, peer, reply: reply.stance is LEANING)


@mistake(LEANT_WHILE_BOUND)
def forget_a_hold_on_restart(patch):
    patch.setattr(Ballot, "restore", lambda self, now, block: None)


@mistake("told of a hold that was not on its disk")
def say_holding_before_the_sync_returns(patch):
    @around(patch, Ballot, "hear")
    def _(true, self, now, peer, reply):
        true(self, now, peer, reply)
        if self.unsynced and self.stance is LEANING:
            self._begin_hold(now)


def follow_the_guide(patch, stance):
    @around(patch, Decision, "advance")
    def _(true, self, now):
        advice, ballot = self._guidance.current(now), self.ballot
        if ballot.stance is stance and advice != ballot.block and advice in self.slate.candidates.accepted:
            ballot.stance, ballot.unsynced = LEANING, False
            self.lean(advice)
        true(self, now)


@mistake(LEANT_WHILE_BOUND)
def let_a_holder_follow_the_guide(patch):
    follow_the_guide(patch, HOLDING)


@mistake(LEANT_WHILE_BOUND)
def let_a_doubter_follow_the_guide(patch):
    follow_the_guide(patch, DOUBTING)


@mistake(EARLY_CATCH_UP)
def catch_up_at_exactly_max_faulty(patch):
    @around(patch, CatchUp, "report")
    def _(true, self, peer, block):
        true(self, peer, block)
        if self.confirmed is None and self._stake.get(block) == self._context.chain.committee.faulty_stake:
            self.confirmed = block
        return True


@mistake("kept a seal that proves nothing")
def seal_at_exactly_max_faulty(patch):
    @around(patch, Committee, "__init__")
    def _(true, self, *given):
        true(self, *given)
        self.thresholds = self.thresholds._replace(proof=self.thresholds.proof - 1)


def pass_at_exactly_p(patch, test):
    @around(patch, Ballot, "__init__")
    def _(true, self, committee, *given, **named):
        true(self, committee, *given, **named)
        bars = list(self.bars)
        if abs(bars[test].stake - bars[test].share * committee.total) < 1e-9:
            bars[test] = bars[test]._replace(stake=bars[test].stake - 1)
        self.bars = tuple(bars)


@mistake("finalized without the evidence")
def finalize_at_exactly_p(patch):
    pass_at_exactly_p(patch, VOUCHING)


@mistake("let go without the evidence", inside=True)
def let_go_at_exactly_p(patch):
    pass_at_exactly_p(patch, AGAINST)


def take_for_the_latest_poll(patch, is_taken):
    @around(patch, Ballot, "hear")
    def _(true, self, now, peer, reply):
        taken = self._polls and is_taken(self, reply.poll)
        true(self, now, peer, replace(reply, poll=next(reversed(self._polls))) if taken else reply)


@mistake("counted a vouch|without the evidence|without a poll", inside=True)
def take_a_reply_to_an_older_poll(patch):
    take_for_the_latest_poll(patch, lambda ballot, poll: poll in ballot._polls)


@mistake("counted a vouch|without the evidence|without a poll", inside=True)
def take_a_reply_from_before_a_restart(patch):
    take_for_the_latest_poll(patch, lambda ballot, poll: poll not in ballot.node.polls)


@mistake("without the evidence", inside=True)
def leave_a_bad_sample_out_of_a_run(patch):
    @around(patch, Ballot, "_least_shortfall")
    def _(true, self, test, since):
        polls, share = self._polls, self.bars[test].share
        self._polls = {
            id: poll for id, poll in polls.items() if poll.tallies[test].weight > share * poll.size
        }
        least, self._polls = true(self, test, since), polls
        return least


@mistake("held without the evidence", inside=True)
def hold_again_on_polls_from_before_the_doubt(patch):
    ignore_when_doubt_began(patch, NAMING)


@mistake(LEANT_WHILE_BOUND)
def keep_the_record_after_letting_go(patch):
    @around(patch, Decision, "_save")
    def _(true, self):
        true(self)
        if self.ballot.stance is DOUBTING:
            save = self._context.chain.saving()
            save.undecided = save.undecided._replace(hold=self.slate.candidates.blocks[self.ballot.block])


def most_named_of_all(named, checked):
    return max(named, key=named.get, default=None)


@mistake("named a block that it does not have")
def lean_to_a_block_that_it_lacks(patch):
    patch.setattr(decision, "most_named", most_named_of_all)


@mistake("advised a block that it does not have")
def advise_a_block_that_it_lacks(patch):
    @around(patch, guiding.Guidance, "give")
    def _(true, self, now, census, checked):
        true(self, now, census, census.named)


@mistake("answered the question of height while recovering")
def answer_the_question_of_height_while_recovering(patch):
    @around(patch, Machine, "_on_message")
    def _(true, self, now, peer, message):
        true(self, now, peer, message)
        if isinstance(message, HeightQuestion) and self._recovery is not None:
            self._context.send(peer, HeightAnswer(message.token, self.height - 1))


TOO_SOON = "ended its recovery too soon|where it has forgotten what it said"


@mistake(TOO_SOON)
def answer_its_own_question_of_height(patch):
    @around(patch, Recovery, "__init__")
    def _(true, self, context):
        true(self, context)
        self.on_answer(context.me, HeightAnswer(self._question.token, context.chain.tip))


@mistake(TOO_SOON)
def recover_one_height_early(patch):
    is_over = property(lambda self: self.target is not None and self._context.chain.tip >= self.target - 1)
    patch.setattr(Recovery, "is_over", is_over)


@mistake(TOO_SOON)
def recover_without_asking_a_new_set(patch):
    @around(patch, Machine, "_finalize")
    def _(true, self, *given, **named):
        recovery = self._recovery
        true(self, *given, **named)
        self._recovery = recovery if recovery and recovery.target else self._recovery


@mistake("without the evidence|without a poll", inside=True)
def weigh_votes_by_the_set_before(patch):
    """The first height of a new set is polled with the old set's stakes."""

    @around(patch, Ballot, "__init__")
    def _(true, self, committee, height, random_bits, **named):
        machine = random_bits.__self__.node.machine
        true(self, (machine and machine.previous) or committee, height, random_bits, **named)


@mistake(EARLY_CATCH_UP)
def weigh_reports_by_the_genesis(patch):
    @around(patch, CatchUp, "report")
    def _(true, self, peer, block):
        ours = self._context.chain
        genesis = self._context.random_bits.__self__.node.world.genesis
        in_force, ours.committee = ours.committee, genesis
        true(self, peer, block)
        ours.committee = in_force
        return True


@mistake("before it was synced")
def send_before_saving(patch):
    def carry_out(machine, node, events):
        output = machine.step(node.now(), events)
        node.send(output.send)
        while output.save is not None:
            node.save(output.save)
            node.apply(output)
            output = machine.step(node.now(), [host.Saved()])
            node.send(output.send)
        node.wake(output.wake)

    patch.setattr(host, "carry_out", carry_out)


@mistake("a block that is not signed by a member")
def accept_any_signature_on_a_block(patch):
    @around(patch, CheapCrypto, "verify")
    def _(true, self, key, signature, text):
        return text.startswith(b"snowray block") or true(self, key, signature, text)


@mistake(f"kept a seal that proves nothing|lacks the old set's seal|{EARLY_CATCH_UP}")
def accept_any_signature_on_a_seal(patch):
    @around(patch, CheapCrypto, "verify")
    def _(true, self, key, signature, text):
        return text.startswith(b"snowray final") or true(self, key, signature, text)


@mistake("a change that its set did not approve")
def accept_any_signature_on_a_change(patch):
    @around(patch, CheapCrypto, "verify")
    def _(true, self, key, signature, text):
        return text.startswith(b"snowray change") or true(self, key, signature, text)


@mistake("a block that is too large")
def accept_a_block_of_any_size(patch):
    @around(patch, Chain, "problem")
    def _(true, self, hashed):
        return true(self, hashed._replace(block=replace(hashed.block, transactions=())))
