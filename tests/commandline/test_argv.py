import pytest
import typer

from kapplyx import cli
from kapplyx.commandline.argv import normalise
from tests.support import objects as o

ROOT = typer.main.get_command(cli.app)
SWITCHES = [
    (name, option.opts)
    for name, command in ROOT.commands.items()
    for option in command.params
    if getattr(option, "is_flag", False)
]


def test_the_last_mention_of_every_switch_wins():
    assert len(SWITCHES) > 30
    for command, names in SWITCHES:
        first, last = names[0], names[-1]
        assert normalise([first, command, f"{last}=false"], ROOT).words == [command]
        assert normalise([command, f"{first}=false", last], ROOT).words == [command, last]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("apply --dry-run=server --dry-run=none", "apply"),
        ("apply -Rf x --recursive=0", "apply -f x"),
        ("apply --wait=F --wait=1", "apply --wait"),
        ("sandbox run -v -- ls -v=false", "sandbox run -v -- ls -v=false"),
        ("sandbox run -v ls -v=false", "sandbox run -v ls -v=false"),
    ],
)
def test_switches(given, expected):
    assert normalise(given.split(), ROOT).words == expected.split()


def test_a_whole_number_may_have_a_decimal_point():
    assert normalise(["apply", "--history=10.0", "--note", "1.0"], ROOT).words == [
        "apply",
        "--history",
        "10",
        "--note",
        "1.0",
    ]


def test_prune_that_is_switched_off_again_deletes_nothing(kube, kx):
    kx.apply(o.config_map("a"), o.config_map("b"), "--set", "s")
    kx.apply(o.config_map("a"), "--set", "s", "--prune", "--prune=false")
    assert kube.get(o.config_map("b"))
