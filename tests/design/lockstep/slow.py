"""The kernel's oracle: a network that draws every peer and calls the public rules."""

import random
from collections import Counter

from snowray import make_rule

RED, BLUE = "red", "blue"


def lie(adversary, asker, values, rules, stakes, targets):
    if adversary == "contrarian":
        red = sum(stake for stake, value in zip(stakes, values, strict=True) if value == RED)
        return BLUE if 2 * red >= sum(stakes) else RED
    if adversary == "splitter":
        struck = any(rule.finalized and rule.preference == RED for rule in rules)
        return RED if asker < targets and not struck else BLUE
    return None


def slow_trial(job, lineup, draw):
    """The round in which each honest validator finalized (0 for never), and whether they forked."""
    stakes, loss = lineup.stakes.tolist(), job.scenario.loss
    honest = stakes[: lineup.honest]
    rules = [make_rule(job.rule, job.options) for _ in honest]

    def poll(asker, values, told):
        answers = [*values, *[told] * (lineup.active - lineup.honest)]
        votes = Counter()
        for peer, draws in Counter(draw.choices(range(len(stakes)), stakes, k=rules[0].k)).items():
            if peer < lineup.active and answers[peer] and (peer == asker or draw.random() >= loss):
                votes[answers[peer]] += draws
        return votes

    settled = {"contrarian": BLUE, "splitter": RED}.get(job.adversary)
    for i, rule in enumerate(rules):
        for _ in range(50 if job.rule.startswith("ray") else 0):
            rule.start(RED)
            rule.record_poll(poll(i, [RED] * len(rules), settled))
        rule.start(RED if i < lineup.reds else BLUE)
    final_at = [0] * len(rules)
    for number in range(1, job.scenario.max_rounds + 1):
        values = [rule.preference for rule in rules]
        told = {i: lie(job.adversary, i, values, rules, honest, lineup.targets) for i in range(len(rules))}
        for i, rule in enumerate(rules):
            if not rule.finalized:
                rule.record_poll(poll(i, values, told[i]))
                final_at[i] = number * rule.finalized
        if all(final_at):
            break
    return final_at, len({rule.preference for rule in rules if rule.finalized}) > 1


def slow_trials(job, lineup, count):
    draw = random.Random(job.scenario.seed)
    return [slow_trial(job, lineup, draw) for _ in range(count)]
