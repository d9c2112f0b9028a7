"""Random histories of one set, with the promises about deletes and rollbacks checked after every move.

A failure prints its moves. `test_histories_careless.py` has the promise about losses.
"""

import base64
import hashlib
import itertools
import threading
from collections import defaultdict
from dataclasses import dataclass
from random import Random

import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from tests.support.world import (
    CREATE_ONLY,
    DATA,
    KEEP,
    RECORD,
    REFUSED,
    SET,
    UNIVERSE,
    State,
    World,
    killed_after,
    manifest,
    seeds,
    state_of,
    with_value,
)

MOVES = 15
WEIGHTS = {
    "apply": 28,
    "rollback": 28,
    "failed_atomic": 7,
    "killed_apply": 7,
    "killed_rollback": 3,
    "edit": 5,
    "mark": 8,
    "create_or_delete": 4,
    "adopt": 4,
    "lose_record": 2,
    "restore": 4,
}


@dataclass
class Run:
    step: int
    code: int
    before: dict
    after: dict
    written: list
    """The name and state in each write of an object that the server took, even if it was undone later."""
    refused: list
    revision: dict | None
    given: dict | None = None
    is_incomplete: bool = False
    left_alone: frozenset = frozenset()
    untracked: frozenset = frozenset()

    @property
    def stored_its_input(self):
        return not any(each.method == "POST" and each.body.get("type") == "kapplyx/revision" for each in self.refused)

    @property
    def deleted(self):
        return {name for name, old in self.before.items() if name not in self.after or self.after[name].uid != old.uid}

    @property
    def overwritten(self):
        return [
            (name, new) for name, new in self.written if name in self.before and new.value != self.before[name].value
        ]


def subject(exchange):
    """The object of the universe that a request writes, if any."""
    name = (exchange.body or {}).get("metadata", {}).get("name") or exchange.path.rpartition("/")[2]
    return name if exchange.is_write and name in UNIVERSE else None


class History(RuleBasedStateMachine):
    def __init__(self, seed, world, proxy, kx):
        super().__init__()
        self.random, self.world, self.kube, self.proxy, self.kx = Random(seed), world, world.kube, proxy, kx
        digest = hashlib.sha256(f"kapplyx.set.{SET}.{self.kube.namespace}.ConfigMap.".encode()).digest()
        self.us = f"applyset-{base64.urlsafe_b64encode(digest).decode().rstrip('=')}-v1"
        self.step = 0
        self.values = (f"v{number}" for number in itertools.count(1))
        self.live = {}
        self.files = {}
        self.runs = {}  # by revision
        self.ever_live = defaultdict(set)
        self.was_live = {}  # the same, as it was before the last run
        self.created_at = {}  # the step at which a run of the set created the object; a restore does not change it
        self.untracked = set()  # not written since a restore or the loss of the record, so a prune may miss them
        self.foreign_keep = set()  # the mark is a person's or the restoring tool's, and stays
        self.by_others = set()  # the values that people wrote, or the restoring tool
        print(f"History {seed}")

    @rule()
    def move(self):
        # One rule, because Hypothesis cannot weigh rules and turns many off in each history. A seed also stays the
        # same history whatever the version of Hypothesis.
        self.step += 1
        (name,) = self.random.choices(list(WEIGHTS), WEIGHTS.values())
        getattr(self, name if self.live else "apply")()
        self.live = self.world.look()
        self.created_at = {name: step for name, step in self.created_at.items() if name in self.live}
        self.foreign_keep &= {name for name, state in self.live.items() if state.keep}
        for name, state in self.live.items():
            self.ever_live[name].add(state.value)

    def say(self, *words):
        print(f"{self.step:2}.", *words)

    def chance(self, probability):
        return self.random.random() < probability

    # What kapplyx is asked to do

    def apply(self, *flags, fault=None):
        prune, adopt = self.chance(0.5), self.chance(0.4)
        names = [name for name in UNIVERSE if self.chance(0.6 if prune else 0.4)] or ["a"]
        given = {name: self.next_manifest(name) for name in names}
        if not adopt and self.chance(0.8):
            given = {name: state for name, state in given.items() if not self.is_foreign(name)} or given
        flags = [*flags, *["--prune"] * prune, *["--adopt"] * adopt]
        self.say("apply", *flags, given)
        released = {name for name in self.last_stored_as_create_only() & given.keys() if not given[name].create_only}
        last = {name: each for each in self.runs.values() for name in each.given or ()}
        surely = {
            name
            for name, each in last.items()
            if (each.revision["status"], each.revision["command"]) == ("succeeded", "apply")
        }
        is_blocked = not adopt and any(map(self.is_foreign, given))

        serial = ["--concurrency", 1] if fault else []  # so that a seed always hits the same write
        run = self.run("apply", *flags, *serial, *itertools.starmap(manifest, given.items()), fault=fault)
        protected = {name for name, old in run.before.items() if old.create_only} - released
        protected |= {name for name in run.before.keys() & given if given[name].create_only}
        # A mark has to end only if a successful apply had it. A failed run or a rollback may not have put it there.
        unwritten = released - surely - dict(run.overwritten).keys()
        protected |= {name for name in unwritten if name in run.after and run.after[name].create_only}
        reached = {(name, state.value) for name, state in (*run.before.items(), *run.written)}
        run.given, run.left_alone = given, protected
        run.is_incomplete = run.code != 0 and any(
            (name, new.value) not in reached for name, new in given.items() if name not in protected | released
        )

        self.check_marks_and_owners(run, protected, adopted=given if adopt else ())
        assert not run.deleted - (run.before.keys() - given if prune else set()), "deleted what was not to be pruned"
        assert run.code == 0 or run.refused or is_blocked, "failed for no reason"
        if run.code == 0:
            self.check_applied(run, protected, prune)

    def failed_atomic(self):
        writes, doomed = itertools.count(), self.random.randrange(3)
        self.say(f"(write {doomed} of an object is refused)")
        self.apply("--atomic", fault=lambda exchange: subject(exchange) and next(writes) == doomed)

    def rollback(self, fault=None):
        listed = self.world.revisions()
        to = self.random.choice(list(listed)) if listed and self.chance(0.7) else None
        flags = ["--to", to] if to else []
        self.say("rollback", *flags)
        latest = next(iter(self.stored_inputs()), {})
        last_marked = self.last_stored_as_create_only()

        run = self.run("rollback", *flags, fault=fault)
        target = self.runs.get(to or (run.revision or {}).get("target"))
        run.given = target.given if target else {}
        run.is_incomplete = any(each.method != "DELETE" and subject(each) for each in run.refused)
        marked = [*run.before.items(), *run.given.items(), *latest.items()]
        protected = {name for name, state in marked if state.create_only}

        run.left_alone = protected | last_marked | (target.left_alone if target else set())
        self.check_marks_and_owners(run, protected)
        if target and target.is_incomplete:
            assert run.code == 3, "went back to a revision that never wrote all its input"
        if run.code != 0 and not run.refused:
            assert (run.after, run.written, run.revision) == (run.before, [], None), "a refused rollback made changes"
            assert not to or listed[to]["status"] != "succeeded", "refused to go back to a successful revision"
        if target:
            self.check_rollback_lost_nothing(run, target)
            if run.code == 0:
                self.check_rolled_back(run, target, protected | last_marked)
        else:
            assert (run.after, run.written) == (run.before, []), "made changes that no revision records"

    def killed_apply(self):
        self.apply(fault=self.kill(7))

    def killed_rollback(self):
        self.rollback(fault=self.kill(5))

    def kill(self, most):
        last = self.random.randint(1, most)
        self.say(f"(killed after {last} writes)")
        return killed_after(last)

    def next_manifest(self, name):
        old = self.files.get(name)
        self.files[name] = State(
            old.value if old and self.chance(0.3) else next(self.values),
            keep=self.chance(0.6 if old and old.keep else 0.12),
            create_only=self.chance(0.6 if old and old.create_only else 0.15),
        )
        return self.files[name]

    def run(self, *args, fault):
        def intercept(exchange):
            if fault and fault(exchange):
                return REFUSED
            if exchange.method == "DELETE" and subject(exchange) in DATA:
                operators.append(threading.Thread(target=finalize, args=(UNIVERSE[subject(exchange)][0],)))
                operators[-1].start()
            return None

        def finalize(body):
            while not over.wait(0.02) and self.world.finalized(body):
                pass

        operators, over, known, start = [], threading.Event(), self.world.revisions(), len(self.proxy.log)
        self.proxy.inject(intercept)
        self.proxy.armed.clear()  # a run may end before its fault is due
        try:
            ran = self.kx(*args, "--set", SET, "-n", self.kube.namespace, "--timeout", "20s", code=None)
        finally:
            over.set()
            self.proxy.heal()
            for operator in operators:
                operator.join()
        self.world.hurry_lock()

        log = self.proxy.log[start:]
        written = [(subject(e), state_of(e.body)) for e in log if e.wrote and subject(e) and e.method != "DELETE"]
        added = next((each for number, each in self.world.revisions().items() if number not in known), None)
        refused = [each for each in log if each.status == REFUSED]
        run = Run(self.step, ran.code, self.live, self.world.look(), written, refused, added)
        print(f"    exit {ran.code}, revision {added and added['revision']}, live {run.after}")
        print("".join(f"      | {line}\n" for line in (ran.err + ran.out).splitlines()), end="")
        assert ran.code in (0, 2, 3)
        assert "claim" not in run.deleted, "lost the claim"

        if added:
            self.runs[added["revision"]] = run
        self.was_live = {name: set(values) for name, values in self.ever_live.items()}
        for name, state in written:
            self.ever_live[name].add(state.value)
            self.untracked.discard(name)
        run.untracked = frozenset(self.untracked)
        self.created_at |= dict.fromkeys(run.after.keys() - run.before.keys(), self.step)
        return run

    def stored_inputs(self):
        """Newest first. A run that was undone completely does not count, nor one killed before it stored its input."""
        runs = [
            self.runs[number] for number, each in self.world.revisions().items() if each.get("rollback") != "complete"
        ]
        return [run.given for run in reversed(runs) if run.stored_its_input]

    def last_stored_as_create_only(self):
        last = {name: state for given in reversed(self.stored_inputs()) for name, state in given.items()}
        return {name for name, state in last.items() if state.create_only}

    def is_foreign(self, name):
        return name in self.live and self.live[name].owner not in (None, self.us)

    def may_be_an_only_copy(self, name, state):
        return name == "login" and state.value in self.by_others

    # What others do

    def edit(self):
        name, value = self.random.choice(list(self.live)), next(self.values)
        self.say("edit by hand", name, value)
        self.by_others.add(value)
        self.kube.patch(UNIVERSE[name][0], with_value(name, value), by="kubectl-edit")

    def mark(self):
        name, mark = self.random.choice(list(self.live)), self.random.choice([KEEP, CREATE_ONLY])
        self.say("mark by hand", name, mark)
        self.kube.patch(UNIVERSE[name][0], {"metadata": {"annotations": mark}}, by="kubectl-annotate")
        self.foreign_keep |= {name} if mark == KEEP else set()

    def create_or_delete(self):
        name = self.random.choice(list(UNIVERSE))
        if name in self.live:
            self.say("delete by hand", name)
            self.world.remove(UNIVERSE[name][0])
        else:
            state = State(next(self.values))
            self.say("create by hand", name, state)
            self.by_others.add(state.value)
            self.kube.create(manifest(name, state), by="kubectl-create")

    def adopt(self):
        name, state = self.random.choice(list(UNIVERSE)), State(next(self.values))
        self.say("another set adopts", name, state)
        self.kx.apply(manifest(name, state), "--set", "other", "--adopt", "--history", 0, "-n", self.kube.namespace)

    def lose_record(self):
        self.say("lose the record")
        self.world.remove(RECORD)
        self.runs.clear()
        self.untracked |= self.live.keys()

    def restore(self):
        self.say("restore from a backup")
        listed = self.readable_history()
        self.world.restore(body for body, _ in UNIVERSE.values())
        self.untracked |= self.live.keys()
        self.foreign_keep = {name for name, state in self.live.items() if state.keep}
        self.by_others |= {state.value for state in self.live.values()}
        assert self.readable_history() == listed

    def readable_history(self):
        return self.runs and self.kx.history("--set", SET, "-n", self.kube.namespace)

    # The promises

    def check_marks_and_owners(self, run, protected, adopted=()):
        for name, old in run.before.items():
            if old.owner not in (None, self.us) and name not in adopted:
                assert run.after.get(name) == old and name not in dict(run.written), f"{name} is of another set"
            if name in run.deleted:
                assert not old.keep, f"deleted {name} despite its keep mark"
                assert old.owner == self.us, f"deleted {name}, which is not in the set"
            elif old.create_only and name in protected:
                assert run.after[name].create_only, f"{name} lost its create-only mark"
        for name, _ in run.overwritten:
            assert name not in protected, f"overwrote {name}, which is create-only"
        for name, new in run.written:
            assert not new.keep or name in run.after, f"deleted {name} despite its keep mark"

    def check_applied(self, run, protected, prune):
        for name, new in run.given.items():
            live = run.after.get(name)
            assert live and live.owner == self.us, f"{name} is not in the set"
            assert live.keep or not new.keep, f"the keep mark did not reach {name}"
            if name not in protected:
                assert (live.value, live.create_only) == (new.value, new.create_only), f"{name} is not as its manifest"
                assert live.keep == new.keep or name in self.foreign_keep, f"{name} still has a keep mark"
        for name, live in run.after.items():
            if prune and live.owner == self.us and name not in run.given and not self.may_be_an_only_copy(name, live):
                assert live.keep or name in self.untracked | {"claim"}, f"{name} was not pruned"

    def check_rollback_lost_nothing(self, run, target):
        for name in run.deleted:
            assert name not in DATA, f"a rollback deleted {name}, which holds data"
            is_namesake = name in target.untracked and name not in target.given  # of one that no record led to then
            assert is_namesake or not self.was_member(name, target), (
                f"a rollback deleted {name}, which existed at its target"
            )
            assert self.created_at.get(name, 0) > target.step, f"a rollback deleted {name}, which no later run created"
        for name, new in run.overwritten:
            assert new.value in self.was_live[name], f"a rollback overwrote {name} with {new}, which was never live"
        for name, old in run.before.items():
            assert not old.keep or run.after[name].keep, f"a rollback took the keep mark off {name}"

    def check_rolled_back(self, run, target, protected):
        for name, wanted in target.given.items():
            assert name in run.after, f"{name} was not brought back"
            then = target.after.get(name)
            was_used = then and then.value == wanted.value and not then.create_only and then.owner == self.us
            if was_used and name not in protected | target.left_alone and not self.is_foreign(name):
                assert run.after[name].value == wanted.value, f"{name} was not rolled back"
        for name, live in run.after.items():
            is_later = target.step < self.created_at.get(name, 0) and not self.was_member(name, target)
            if is_later and live.owner == self.us and name not in DATA | protected | self.untracked:
                assert live.keep or self.may_be_an_only_copy(name, live), (
                    f"{name} came after the target, and was not pruned"
                )

    def was_member(self, name, run):
        return name in run.given or (name in run.after and run.after[name].owner == self.us)


@pytest.mark.parametrize("seed", seeds(4))
def test_a_random_history_keeps_the_promises(kube, proxy, kx, unique, seed):
    namespaces = (f"{unique}-{attempt}" for attempt in itertools.count())  # a failure is played a second time
    run_state_machine_as_test(
        lambda: History(seed, World(kube, next(namespaces)), proxy, kx),
        settings=settings(max_examples=1, stateful_step_count=MOVES, phases=[Phase.generate]),
    )
