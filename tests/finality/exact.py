"""The async test and certificate in 50-digit arithmetic, straight from their definitions."""

import mpmath

mp = mpmath.mp.clone()
mp.dps = 50


def log_tail(draws, share, at_least):
    if at_least <= 0:
        return mp.zero
    if at_least > draws:
        return -mp.inf
    share = mp.mpf(share)
    term = mp.binomial(draws, at_least) * share**at_least * (1 - share) ** (draws - at_least)
    total = term
    for count in range(at_least, draws):
        term *= share * (draws - count) / ((1 - share) * (count + 1))
        total += term
        if term < total * 1e-45:
            break
    return mp.log(total)


def is_least_passing(count, draws, share, threshold):
    return log_tail(draws, share, count) <= -threshold < log_tail(draws, share, count - 1)


def threshold(validators, bits):
    return -mp.log(mp.mpf(2) ** -mp.mpf(str(bits)) / (2 * validators * 2**20 * 2**16))


def fewest_draws(validators, max_faulty, bits):
    """A tail exactly at the level does not pass, since the threshold is rounded up."""
    draws = int(mp.ceil((threshold(validators, bits) + 1e-30) / -mp.log(0.5 + mp.mpf(str(max_faulty)))))
    return draws if draws <= 2**16 else None
