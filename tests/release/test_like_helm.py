"""Helm and kapplyx play the same random history of the same random chart, each in its own namespace.

After each move they must agree on the verdict, the objects and the order of hooks. Wherever they need not, `allow`
names the row of the manual's "Differences from Helm". A failure prints its moves.
"""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from enum import Enum
from itertools import groupby
from random import Random
from typing import NamedTuple

import pytest

from tests.support import objects as o
from tests.support.random_charts import BEFORE, RUNS, RandomChart, Version, crd
from tests.support.running import ROOT
from tests.support.side_by_side import CRD, CREATE, DELETE, REFUSED, UPDATE, Side, Write

MOVES = 4
MEMBERS = Write("write", "the ordinary objects")


class Row(Enum):
    NO_CHANGE = "A run that changes nothing"
    LEFT_THE_CHART = "An object that has left the chart"
    AFTER_A_FAILURE = "What a failed upgrade added or dropped"
    RETURNED = "A kept custom object that returns to the chart"
    RETRIED_INSTALL = "The retry of a failed install"
    HOOK_IN_PLACE = "A hook that exists, and is no Job, Pod or custom object"
    HOOK_IN_THE_WAY = "A hook that exists, without `before-hook-creation`"
    HOOK_NOT_CREATED = "A hook that cannot be created"
    POST_HOOKS = "Post hooks"
    HOOKS_FLAG = "Rollback and delete hooks"
    CRDS_ON_UPGRADE = "`crds/` on an upgrade"
    CRD_EXISTS = "A CRD of `crds/` that exists, on an install"
    MARKS = "Helm's own label and annotations"


def allow(row, what=True):
    """Returns `what`, and says on which row that rests."""
    if what:
        print(f"    allowed: {row.value}")
    return what


class Move(NamedTuple):
    event: str
    version: Version
    helm: tuple
    kapplyx: tuple
    is_repeat: bool = False

    @property
    def due_runs(self):
        """The Jobs and Pods that are hooks of its event."""
        events = {f"pre-{self.event}", f"post-{self.event}"}
        return [each for each in self.version.rendered if each.kind in RUNS and events & {*each.events}]


class Parted(Exception):
    """The two differ as a row allows, and so much that the history cannot go on."""


class History:
    def __init__(self, seed, helms, ours, kx):
        self.random = Random(seed)
        self.chart = RandomChart(self.random)
        self.helms, self.ours, self.kx = helms, ours, kx
        self.revisions = []  # the move of each, and whether it succeeded
        self.helms_objects = {}
        self.unpruned = set()
        self.has_foreign_crd = self.chart.has_widgets and self.random.random() < 0.3
        self.our_crd = 0 if self.has_foreign_crd else None
        for side in (helms, ours) if self.has_foreign_crd else ():
            side.kube.define(crd(side.namespace, 0))

    def play(self):
        for left in reversed(range(MOVES)):
            move = self.choose(is_last=not left)
            due = [each.key for each in move.due_runs]
            may_fail = due and move.event in ("install", "upgrade") and not move.is_repeat
            failing = self.random.choice(due) if may_fail and self.random.random() < 0.4 else None
            print(f"{move}\n    failing: {failing}")
            helms, ours = self.run(move, failing)
            print(f"    Helm: {helms.writes}\n{helms.said}\n    kapplyx: {ours.writes}\n{ours.said}")
            try:
                self.compare(move, helms, ours)
            except Parted:
                return
            self.revisions.append((move, helms.ok))
            self.helms_objects = helms.objects

    def choose(self, is_last):
        if not self.revisions:
            return self.deploy("install", self.chart.next_version())
        (last, has_succeeded), dice = self.revisions[-1], self.random.random()
        if last.event == "install" and not has_succeeded:  # with this flag Helm too makes it an install
            return last._replace(helm=allow(Row.RETRIED_INSTALL, ("install", "--replace", *last.helm[2:])))
        if not has_succeeded and last.event == "upgrade" and dice > 0.6:
            return last
        if is_last and has_succeeded and dice > 0.75:
            return Move("delete", last.version, ("uninstall",), ("delete", *allow(Row.HOOKS_FLAG, ["--hooks"])))
        if is_last and has_succeeded and last.event == "upgrade" and dice > 0.5:
            return last._replace(is_repeat=True)
        if dice < 0.4 and (targets := self.rollback_targets()):
            number, version = self.random.choice(targets)
            flags = ("--to", number, *allow(Row.HOOKS_FLAG, ["--hooks"]))
            return Move("rollback", version, ("rollback", str(number)), ("rollback", *flags))
        return self.deploy("upgrade", self.chart.next_version())

    def rollback_targets(self):
        """Helm breaks off a rollback half-way if it meets an object that its latest revision lacks."""
        last, has_succeeded = self.revisions[-1]
        unknown = self.helms_objects.keys() - last.version.members
        return [
            (number, move.version)
            for number, (move, ok) in enumerate(self.revisions, 1)
            if ok and not (has_succeeded and move.version == last.version) and not move.version.members & unknown
        ]

    def deploy(self, event, version):
        value = f"{self.random.choice(['global.given', 'sub.size', 'other'])}={version.number}"
        reuse = ["--reuse-values"] if event == "upgrade" and self.random.random() < 0.3 else []
        if reuse and any(move.version.has_subchart != version.has_subchart for move, _ in self.revisions):
            reuse = []  # the two charts have other defaults, which is a row of its own
        ours = ("apply", "--set-value", value, *reuse, *allow(Row.LEFT_THE_CHART, ["--prune"]))
        skip = allow(Row.CRD_EXISTS, ["--skip-crds"] * self.has_foreign_crd)
        return Move(event, version, ("upgrade", "--install", "--set", value, *reuse, *skip), ours)

    def run(self, move, failing):
        def chart_for(side):
            return [move.version.write(side.folder / "shop", side.namespace)] if move.kapplyx[0] == "apply" else []

        def helm():
            verb, *rest = move.helm
            flags = ["--kubeconfig", self.helms.kubeconfig, "--timeout=60s"]
            command = ["helm", verb, "shop", *chart_for(self.helms), *rest, *flags]
            ran = subprocess.run(command, capture_output=True, text=True)
            return ran.returncode, ran.stderr

        def kapplyx():
            flags = ["--set", "shop", "--kubeconfig", self.ours.kubeconfig, "--timeout=60s"]
            ran = self.kx(*move.kapplyx, *(f"--chart={each}" for each in chart_for(self.ours)), *flags, code=None)
            return ran.code, ran.err + ran.out

        with ThreadPoolExecutor(1) as pool:
            helms = pool.submit(self.helms.watch, helm, failing)
            ours = self.ours.watch(kapplyx, failing)
            return helms.result(), ours

    def compare(self, move, helms, ours):
        remove_marks(helms.objects, ours.objects)
        if move.is_repeat and ours.ok and allow(Row.NO_CHANGE, not ours.writes):
            assert settled(helms.objects) == settled(self.helms_objects)
            raise Parted
        staying = {each.key for each in move.due_runs if BEFORE not in (each.policies or [BEFORE])}
        if move.event != "delete" and allow(Row.HOOK_IN_THE_WAY, staying & self.helms_objects.keys()):
            assert (ours.ok, ours.writes) == (False, [])
            raise Parted
        self.compare_order(move, helms, ours)
        assert ours.ok == helms.ok
        is_past_pre_hooks = MEMBERS in order(helms.writes, move.event)
        self.compare_crds(move, is_past_pre_hooks, helms.objects.pop(CRD, None), ours.objects.pop(CRD, None))
        if is_past_pre_hooks and allow(Row.RETURNED, self.overlooked_by_helm(move, helms)):
            raise Parted
        if ours.ok:
            self.unpruned.clear()
        else:
            dropped = {each.key for each in helms.writes if each.verb == DELETE and not each.is_hook}
            self.unpruned = allow(Row.POST_HOOKS, (self.unpruned | dropped) - helms.objects.keys())
            assert self.unpruned <= ours.objects.keys()
        self.tidy_after_helm(move, helms.objects, ours.objects)
        assert {key: each for key, each in ours.objects.items() if key not in self.unpruned} == helms.objects

    def overlooked_by_helm(self, move, helms):
        """The kept custom objects that Helm's latest revision lacked, and that it has not written now."""
        earlier = self.revisions[-1][0].version.members if self.revisions else set()
        kept = {each.key for each in move.version.rendered if each.is_kept and each.kind == "Widget"}
        return kept - earlier - {each.key for each in helms.writes}

    def compare_order(self, move, helms, ours):
        expected, actual = (order(each.writes, move.event) for each in (helms, ours))
        if move.event != "delete" and (pruned := [each for each in ours.writes if is_prune(each)]):
            assert allow(Row.POST_HOOKS, ours.writes[-len(pruned) :] == pruned)
        policies = {each.key: each.policies or (BEFORE,) for each in move.version.rendered}
        for write in expected:
            is_in_the_way = write.verb in (UPDATE, REFUSED) and BEFORE not in policies[write.key]
            if is_in_the_way and write.kind in RUNS:
                assert not ours.ok
                allow(Row.HOOK_IN_THE_WAY, write.verb == UPDATE)
                assert allow(Row.HOOK_NOT_CREATED, all(each.verb == DELETE for each in actual))
                raise Parted
            if is_in_the_way and allow(Row.HOOK_IN_THE_WAY, write.verb == REFUSED):
                raise Parted
            if actual[:1] == [write]:
                actual.pop(0)
            else:  # a write that would change nothing is not sent, as the objects will show
                assert write.verb == UPDATE or write == MEMBERS, f"Helm's next write was {write}, and ours {actual[:1]}"
        assert not actual

    def compare_crds(self, move, is_past_pre_hooks, helms, ours):
        is_ours = move.kapplyx[0] == "apply" and move.version.has_crd and not self.has_foreign_crd
        if is_ours and (is_past_pre_hooks or self.our_crd is None):
            self.our_crd = move.version.number
        assert (ours and int(ours["metadata"]["labels"]["version"])) == self.our_crd
        if ours != helms:
            assert allow(Row.CRDS_ON_UPGRADE, move.event != "install" and not self.has_foreign_crd)
            assert not helms or helms["spec"] == ours["spec"]

    def tidy_after_helm(self, move, helms, ours):
        """Take away what Helm has lost track of, so that the history can go on."""
        if not (self.revisions and self.revisions[-1][0].event == "upgrade" and not self.revisions[-1][1]):
            return
        for key in [key for key in helms if "/member-" in key]:
            if allow(Row.AFTER_A_FAILURE, key not in ours and key not in move.version.members):
                self.helms.kube.delete(self.helms.like(key))
                del helms[key]
            elif (tidy := o.edited(helms[key], patch := without_optional(key))) != helms[key] and tidy == ours[key]:
                self.helms.kube.patch(self.helms.like(key), allow(Row.AFTER_A_FAILURE, patch))
                helms[key] = tidy


def without_optional(key):
    gone = {"optional": None}
    places = {"ConfigMap": {"data": gone}, "Widget": {"spec": gone}, "ServiceAccount": {"metadata": {"labels": gone}}}
    return places.get(key.partition("/")[0], {})


def is_prune(write):
    return write.verb == DELETE and not write.is_hook


def order(writes, event):
    """The writes of hooks, with those of ordinary objects as one. Helm's replacing a plain hook counts as an update."""
    steps = []
    for each in writes:
        if not each.is_hook:
            steps += [MEMBERS] if event == "delete" or not is_prune(each) else []
        elif each.verb == CREATE and each.kind not in (*RUNS, "Widget") and steps[-1:] == [Write(DELETE, each.key)]:
            steps[-1] = allow(Row.HOOK_IN_PLACE, Write(UPDATE, each.key))
        else:
            steps.append(each)
    return [step for step, same in groupby(steps) for step in ([step] if step == MEMBERS else list(same))]


def remove_marks(helms, ours):
    """Each tool has its own way to mark an object as its own."""
    allow(Row.MARKS)
    for objects, marks in (
        (helms, ("app.kubernetes.io/managed-by", "meta.helm.sh/")),
        (ours, ("applyset.kubernetes.io/part-of", "kapplyx/", "kubectl.kubernetes.io/last-applied-configuration")),
    ):
        for metadata in (each["metadata"] for each in objects.values()):
            for field in ("labels", "annotations"):
                metadata[field] = {key: value for key, value in metadata[field].items() if not key.startswith(marks)}


def settled(value):
    """The ordinary objects, less their revision number."""
    if not isinstance(value, dict):
        return value
    return {key: settled(each) for key, each in value.items() if key not in ("revision", CRD) and "/hook-" not in key}


@pytest.mark.parametrize("seed", range(int(os.environ.get("KAPPLYX_TEST_SEEDS", 4))))
def test_a_random_chart_and_history_end_as_under_helm(plane, helm, kx, unique, tmp_path, seed):
    with closing(Side(plane, f"{unique}-h", tmp_path)) as helms, closing(Side(plane, f"{unique}-k", tmp_path)) as ours:
        History(seed, helms, ours, kx).play()


@pytest.mark.parametrize("row", Row)
def test_each_allowed_difference_is_in_the_manual(row):
    table = (ROOT / "docs/reference/charts.md").read_text().partition("## Differences from Helm")[2]
    assert f"\n| {row.value} |" in table
