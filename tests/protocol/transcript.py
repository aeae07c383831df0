"""Plays the scenarios in transcripts/. `python -m tests.protocol.transcript` rewrites their expected output.

A line that starts with `>` is a command, one that starts with `#` is a comment, and the indented lines are
what the command before them printed. Each `do_` method of `Stage` is a command. Every link takes 1 ms, and a
slot is a second. Validators are a, b, c and so on, in the order of their turns at height 1. Blocks are B1, B2
and so on, in the order in which they appear. `1:B2` is a vote for B2 in view 1. The messages of the pool, of
seals and of `ray-async`, and the tips of each slot, are carried but not shown.
"""

import shlex
from pathlib import Path
from string import ascii_lowercase
from unittest import mock

import msgspec
from msgspec.structs import replace

from snowray.protocol.agreement.ray_bft.ballot import Promise
from snowray.protocol.agreement.ray_bft.leading import leader_of
from snowray.protocol.agreement.ray_bft.messages import Answer, Lead, Report, Vote
from snowray.protocol.chain.digests import hash_block
from snowray.protocol.host import Judged, Received, SubmitChange
from snowray.protocol.machine import Machine
from snowray.protocol.wire import messages
from tests.protocol import calm
from tests.protocol.calm import CHAIN, DELAY, Net, change, committee, crypto
from tests.protocol.forging import signed_block, signed_lead, signed_report
from tests.protocol.memory import MemoryStorage

FOLDER = Path(__file__).with_name("transcripts")
INDENT = "    "


def words(**fields):
    """The fields that are set."""
    shown = ((name.replace("_", "-"), value) for name, value in fields.items() if value)
    return "".join(f" {name}" if value is True else f" {name}={value}" for name, value in shown)


class Stage:
    def __init__(self):
        self.lines, self.blocks, self.outputs, self.disks = [], {}, {}, {}
        self.liars, self.losses, self.net, self.began = set(), [], None, 0
        self.names, self.numbers = {}, {}

    def machine(self, genesis, signer, *arguments, **options):
        """A real machine, whose steps are written down."""
        machine = Machine(genesis, signer, *arguments, **options)
        step = machine.step

        def watched(now, events):
            before, output = self.outputs.get(signer.key), step(now, events)
            self.outputs[signer.key] = output
            if self.net is not None:
                woke = before.timer.name if before and not events and before.wake == now else None
                self.note(signer.key, machine, woke, events, output)
            return output

        machine.step = watched
        return machine

    # What is shown.

    def block(self, hash):
        return hash and self.blocks.setdefault(hash, f"B{len(self.blocks) + 1}")

    def contents(self, block):
        held = [one.decode() for one in block.transactions] + ["a change"] * (block.change is not None)
        return f"{self.block(hash_block(CHAIN, block).hash)}[{', '.join(held)}]"

    def vote(self, vote):
        return vote and f"{vote.view}:{self.block(vote.block)}"

    def votes(self, record):
        return words(prevote=self.vote(record.prevote), precommit=self.vote(record.precommit))

    def describe(self, message):
        match message:
            case Answer():
                flags = words(wants=message.wants, late=message.late, sits_out=message.sits_out)
                final = words(final=self.block(message.final), signed=message.signature is not None)
                return f"answer h{message.height}{self.votes(message)}{final}{flags}"
            case Report():
                votes = self.votes(message) + words(other=message.other)
                return f"report h{message.height} view={message.view}{votes}"
            case Lead():
                reports = ",".join(sorted(self.names[one.key] for one in message.reports))
                return (
                    f"lead h{message.height} view={message.view} {self.contents(message.block)} on {reports}"
                )
            case messages.Proposal():
                return f"proposal h{message.block.height} {self.contents(message.block)}"
            case messages.Fetch():
                return f"fetch h{message.height} {self.block(message.block) or 'with a seal'}"
            case messages.Blocks():
                return "blocks " + " ".join(map(self.contents, message.blocks))
            case messages.Nudge():
                return f"nudge h{message.height}"
            case messages.HeightQuestion():
                return "which height?"
            case messages.HeightAnswer():
                return f"height {message.height}"
        return None

    def stored(self, machine, save):
        """All in one write."""
        if save.undecided is not None and machine.committee.terms.rule == "ray-bft" and save.undecided.record:
            promise = msgspec.msgpack.decode(save.undecided.record, type=Promise)
            votes = self.votes(promise) + words(other=promise.other)
            yield f"stores h{save.undecided.height} view={promise.view}{votes}"
        for final in save.final:
            yield f"stores h{final.hashed.block.height} final={self.block(final.hashed.hash)}"
        if save.recovered:
            yield "stores that it has recovered"

    def sent(self, sender, sends):
        for peers, message in sends:
            if text := self.describe(message):
                lost = {self.names[peer] for peer in peers if self.is_lost(sender, peer, message)}
                reached = {self.names[peer] for peer in peers} - lost
                yield f"sends {text}" + words(to=",".join(sorted(reached)), lost=",".join(sorted(lost)))

    def note(self, key, machine, woke, events, output):
        refusals = [one for one in events if isinstance(one, Judged) and one.refusals and one.inquiry.block]
        deeds = [f"refuses {self.block(one.inquiry.block)}" for one in refusals]
        deeds += [*(self.stored(machine, output.save) if output.save else ()), *self.sent(key, output.send)]
        if deeds and woke:
            deeds.insert(0, f"wakes for {woke}")
        self.lines += [f"{self.clock(self.net.time):>4} {self.names[key]} {deed}" for deed in deeds]

    def clock(self, time):
        return (time - self.began) // 1000

    # The network.

    def keys(self, names):
        return [key for key, name in self.names.items() if names == "*" or name in names.split(",")]

    def is_lost(self, sender, receiver, message):
        kinds = {"all", type(message).__name__.lower()}
        if isinstance(message, Answer):
            kinds |= {kind for kind in ("prevote", "precommit", "final") if getattr(message, kind)}
        return any(
            sender in senders and receiver in receivers and kind in kinds
            for senders, receivers, kind in self.losses
        )

    def forge(self, liar, to, message):
        """It arrives at once."""
        self.lines.append(f"{self.clock(self.net.time):>4} {liar} forges {self.describe(message)} to={to}")
        for key in self.keys(to):
            self.net.by_key[key].give(Received(self.keys(liar)[0], message))

    def hash_of(self, name):
        return {known: hash for hash, known in self.blocks.items()}[name]

    def parse_vote(self, text):
        view, _, name = (text or "").partition(":")
        return text and Vote(int(view), self.hash_of(name))

    def liar_block(self, liar, transaction):
        """For height 1, like all that a liar forges."""
        return signed_block(
            crypto(self.numbers[liar]), self.net[self.numbers[liar]].storage, transaction.encode()
        )

    # Commands.

    def do_found(self, count, rule="ray-bft", strict=None):
        """Equal validators. The applications of the `strict` ones refuse the transaction `poison`."""
        genesis = committee([1] * int(count), rule=rule)
        self.names = {genesis.proposers(1)[rank]: ascii_lowercase[rank] for rank in range(int(count))}
        self.numbers = {name: genesis.places[key] for key, name in self.names.items()}
        net = Net(genesis, first_start=True, validity=strict and (lambda _: {}))
        for key in self.keys(strict or ""):
            net.by_key[key].validity = lambda some: {
                at: "no" for at, one in enumerate(some) if one == b"poison"
            }
        self.net, self.began, net.drops = net, net.time, self.is_lost

    def do_order(self, height):
        """Who proposes, and who leads the first later views."""
        genesis, height = self.net.genesis, int(height)
        turns = (self.names[genesis.proposers(height)[rank]] for rank in range(len(self.names)))
        leaders = (self.names[leader_of(genesis, height, view)] for view in range(1, 7))
        self.lines.append(f"turns {' '.join(turns)}; views 1 to 6 are led by {' '.join(leaders)}")

    def do_submit(self, name, transaction):
        self.net[self.numbers[name]].submit(transaction.encode())

    def do_change(self, name, rule):
        """Submit a change, approved by all, to this rule with a third faulty."""
        node, everyone = self.net[self.numbers[name]], range(len(self.names))
        terms = replace(
            self.net.genesis.terms.as_stated(), rule=rule, faulty_numerator=1, faulty_denominator=3
        )
        node.give(
            SubmitChange(change(node.machine.committee.number, dict.fromkeys(everyone, 1), everyone, terms))
        )

    def do_run(self, milliseconds):
        self.net.run(int(milliseconds) * DELAY)

    def do_state(self):
        """Where each honest validator is, and its earliest timer."""
        for key, name in self.names.items():
            if key in self.net.by_key and key not in self.liars:
                machine, output = self.net.by_key[key].machine, self.outputs[key]
                vitals = machine.vitals(self.net.time)
                role = f"{machine.committee.terms.rule} {vitals.role}"
                timer = f"{output.timer.name} at {self.clock(output.wake)}"
                self.lines.append(f"{name}: {role}, h{machine.height} view={vitals.view}, waits for {timer}")

    def do_lose(self, senders, receivers, kind="all"):
        """`kind` is a message's name, or `prevote`, `precommit` or `final` for the answers that have one."""
        self.losses.append((self.keys(senders), self.keys(receivers), kind))

    def do_heal(self):
        self.losses = []

    def do_stop(self, name):
        self.disks[name] = self.net.stop(self.numbers[name])

    def do_start(self, name, disk="kept"):
        storage = {"kept": self.disks.pop(name), "lost": MemoryStorage(CHAIN, recovering=True)}[disk]
        self.outputs.pop(self.keys(name)[0])
        self.net.start(self.numbers[name], storage)

    def do_corrupt(self, names):
        """They stay linked, and say only what they are made to forge."""
        for key in self.keys(names):
            self.liars.add(key)
            self.net.by_key[key].give = lambda *events: None

    def do_answer(self, liar, to, prevote=None, precommit=None, wants="0"):
        self.forge(liar, to, Answer(1, int(wants), self.parse_vote(prevote), self.parse_vote(precommit)))

    def do_propose(self, liar, to, transaction):
        self.forge(liar, to, messages.Proposal(self.liar_block(liar, transaction).block))

    def do_report(self, liar, to, view):
        """It claims to have cast no vote."""
        self.forge(liar, to, signed_report(crypto(self.numbers[liar]), 1, int(view)))

    def do_lead(self, liar, to, view, transaction):
        """A new block, with the reports that it was sent and a blank one of its own."""
        signer, view = crypto(self.numbers[liar]), int(view)
        mail = (
            one for _, receiver, one in self.net.sent if receiver == signer.key and isinstance(one, Report)
        )
        reports = {one.key: one for one in (*mail, signed_report(signer, 1, view)) if one.view == view}
        self.forge(liar, to, signed_lead(signer, view, self.liar_block(liar, transaction), reports.values()))

    def do_agreed(self, *blocks):
        """Fails, even in a rewrite, unless every honest validator that is running has just this chain."""
        for node in self.net.nodes.values():
            chain = tuple(map(self.block, node.storage.hashes(1, node.tip)))
            assert node.key in self.liars or chain == blocks, f"{self.names[node.key]} has {chain}"


def play(text):
    """The transcript with the output that its commands give now."""
    stage, played = Stage(), []
    with mock.patch.object(calm, "Machine", stage.machine):
        for line in text.splitlines():
            if line.startswith(">"):
                command, *given = shlex.split(line[1:])
                options = dict(word.split("=") for word in given if "=" in word)
                getattr(stage, f"do_{command}")(*(word for word in given if "=" not in word), **options)
                played += [line, *(INDENT + printed for printed in stage.lines)]
                stage.lines = []
            elif not line or line.startswith("#"):
                played.append(line)
            elif not line.startswith(INDENT):
                raise ValueError(f"neither a command, a comment nor output: {line}")
    return "\n".join(played) + "\n"


if __name__ == "__main__":
    for path in sorted(FOLDER.glob("*.txt")):
        path.write_text(play(path.read_text(encoding="utf-8")), encoding="utf-8")
