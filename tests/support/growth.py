"""Count work, where a clock would make a test depend on the machine."""

import sys


def steps(work):
    """How many Python functions `work` calls or generators it resumes, and how many built-in ones it calls."""
    count = 0

    def tally(frame, event, arg):
        nonlocal count
        count += event in ("call", "c_call")

    earlier = sys.getprofile()
    sys.setprofile(tally)
    try:
        work()
    finally:
        sys.setprofile(earlier)
    return count


def growth(prepare, size):
    """The factor by which the steps of `prepare(size)` grow at four times the size: 4 is linear, 16 quadratic."""
    prepare(size)()  # imports and caches
    return steps(prepare(4 * size)) / steps(prepare(size))


def calls(monkeypatch, owner, name):
    """A list that gets an entry for each call from now on."""
    made, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **named: made.append(args) or real(*args, **named))
    return made
