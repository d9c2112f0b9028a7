"""The mirror, and the predicates that filter its events."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kapplyx import InputError, Predicates, WatchEvent
from kapplyx.cluster.watch import Store


def thing(name="a", uid="1", version=1, **metadata):
    metadata = {"name": name, "uid": uid, "resourceVersion": str(version), **metadata}
    return {"apiVersion": "v1", "kind": "Thing", "metadata": metadata}


moves = st.tuples(st.sampled_from(["write", "write", "delete", "recreate", "cut", "relist"]), st.sampled_from("abc"))


@given(st.lists(moves, max_size=40))
def test_replaying_our_events_rebuilds_the_true_state(history):
    truth, replayed, mirror, predicates, connected = {}, {}, Store(), Predicates("labels"), True

    def replay(events, missed):
        for event in events:
            name = event.ref.name
            predicates.passes(event)
            assert (event.type == "added") == (name not in replayed)
            assert event.type == "added" or replayed[name]["metadata"]["uid"] == event.uid
            assert event.delete_state_unknown == (event.type == "deleted" and missed)
            assert not event.delete_state_unknown or event.object == replayed[name]
            replayed.pop(name) if event.type == "deleted" else replayed.update({name: event.object})

    for version, (move, name) in enumerate([*history, ("relist", "")]):
        if move in ("delete", "recreate") and name in truth:
            gone = thing(name, truth.pop(name)["metadata"]["uid"], version)
            replay(mirror.saw(gone, deleted=True) if connected else [], False)
        if move in ("write", "recreate"):
            truth[name] = thing(name, truth[name]["metadata"]["uid"] if name in truth else f"u{version}", version)
            replay(mirror.saw(truth[name]) if connected else [], False)
        if move == "relist":
            replay(mirror.relisted(truth.values()), True)
        connected = move == "relist" or (connected and move != "cut")
        assert not connected or replayed == truth
    assert len(predicates._seen) == len(truth)


@pytest.mark.parametrize(
    ("names", "before", "after", "passes"),
    [
        (["generation"], {"generation": 1}, {"generation": 1, "labels": {"a": "1"}}, False),
        (["generation"], {"generation": 1}, {"generation": 2}, True),
        (["generation"], {"generation": 1}, {"generation": 1, "uid": "2"}, True),
        (["generation"], {}, {}, True),
        (["generation", "labels"], {"generation": 1}, {"generation": 1, "labels": {"a": "1"}}, True),
        (["labels"], {}, {"annotations": {"a": "1"}}, False),
        (["annotations"], {"annotations": {"a": "1"}}, {}, True),
        (["finalizers"], {"finalizers": ["a"]}, {"finalizers": ["a"]}, False),
        ([], {}, {}, True),
    ],
)
def test_predicates(names, before, after, passes):
    predicates = Predicates(*names)
    assert predicates.passes(WatchEvent("added", thing(**before)))
    assert predicates.passes(WatchEvent("modified", thing(**after))) == passes
    assert predicates.passes(WatchEvent("deleted", thing(**after)))


def test_an_unknown_predicate():
    with pytest.raises(InputError, match="choose from"):
        Predicates("status")
