"""The words that operators use in a phase, a condition's type or a reason, and what they say about readiness."""

import re
from itertools import pairwise


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# A word that is in none of these sets says nothing.
GOOD = word_set(
    """ready running healthy available active succeeded successful successfully success complete completed
    green bound established deployed synced reconciled provisioned online ok stable done operational"""
)
# Steps that have been taken. One of them does not say that all is well, but its negation says that something is not.
ACHIEVED = word_set(
    """ready available healthy synced synchronized accepted programmed reconciled established admitted succeeded
    successful success valid validated verified installed deployed applied provisioned initialized created configured
    satisfied bound connected joined registered launched resolved compliant complete completed done"""
)
# Trouble that stopping an object on purpose does not explain.
FAILING = word_set("fail failed failure fatal err error errors errored exception invalid denied rejected stalled")
BROKEN = FAILING | word_set(
    """failing degraded unhealthy unavailable unready notready red yellow crash crashed backoff aborted blocked lost
    broken unreachable unschedulable unrecoverable missing timeout timed expired offline faulted inconclusive terminal
    unable cannot critical dead killed evicted refused forbidden unauthorized disconnected misconfigured noncompliant
    orphan orphaned incomplete insufficient unsuccessful unsatisfied unresolved exceeded canceled cancelled"""
)
_BUSY = word_set(
    """pending progressing progress inprogress creating provisioning initializing initialising starting restarting
    waiting queued submitted scheduling reconciling deploying installing updating upgrading scaling resizing applying
    configuring preparing processing building syncing migrating restoring recovering importing cloning bootstrapping
    rolling promoting finalizing finalising verifying validating retrying replacing stopping deleting terminating
    unknown init initiating awaiting expanding pausing resuming suspending connecting joining draining downloading
    pulling uploading planning issuing modifying rebooting rebalancing recreating launching activating allocating
    attaching synchronizing reloading reconfiguring redeploying switching adding removing decommissioning generating
    booting establishing transitioning uninstalling aborting canceling cancelling invalidating detaching"""
)
# What is unsettled only as a whole, or as the end of a longer value.
_PHRASES = re.compile(r"new|initial|requested|(.* )?(back off|out of sync)")
_NEGATIONS = ("no", "not", "non", "without")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def says(value: str, words: frozenset[str]) -> bool:
    """Whether it has one of these words, other than negated as in `NoErrors`."""
    found = words_of(value)
    return any(word in words and before not in _NEGATIONS for before, word in pairwise(["", *found]))


def is_unsettled(value: str) -> bool:
    """Whether it speaks of trouble or of unfinished work."""
    found = words_of(value)
    for before, word in pairwise(found):
        if before in ("not", "non") and (word in GOOD or word in ACHIEVED or word in ("found", "started")):
            return True
    # `ProvisioningSucceeded` is over, and `CompletedWithErrors` is not well.
    is_over = bool(found) and found[-1] in GOOD and found[0] not in ("waiting", "pending", "awaiting")
    return says(value, BROKEN) or (says(value, _BUSY) and not is_over) or bool(_PHRASES.fullmatch(" ".join(found)))
