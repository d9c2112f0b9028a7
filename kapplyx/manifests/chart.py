"""What `--chart` and its flags say, and the arguments for Helm that follow from them."""

from typing import NamedTuple

from kapplyx.core.errors import InputError
from kapplyx.manifests.sources import SOURCE_PREFIX
from kapplyx.manifests.values import FLAGS, Value, read_values

# Those that --helm-arg takes, with `=` if they need a value. Any other could switch off lookups or drop objects.
_VALUES = tuple(f"{each}=" for each in FLAGS)
_LOCATION = (
    *("--repo=", "--version=", "--devel", "--username=", "--password=", "--pass-credentials", "--plain-http"),
    *("--ca-file=", "--cert-file=", "--key-file=", "--insecure-skip-tls-verify", "--verify", "--keyring="),
    *("--registry-config=", "--repository-config=", "--repository-cache=", "--content-cache="),
)
_OURS = ("--skip-crds", "--reuse-values", "--reset-values", "--post-renderer")
_OTHERS = ("--dependency-update", "--no-hooks", "--skip-tests", "--skip-schema-validation")


class Chart(NamedTuple):
    reference: str
    """A folder, an archive, or a name or URL that Helm can find."""
    arguments: tuple[str, ...] = ()
    """Each is one flag with its value. Those that give values to the chart are not among them."""
    values: tuple[Value, ...] = ()
    reuse_values: bool | None = None
    """False for `--reset-values`, and None if neither flag is given."""
    skip_crds: bool = False
    post_renderer: str | None = None

    @property
    def source(self) -> str:
        """The name of its render in messages. A URL may hold a password."""
        scheme, slashes, rest = self.reference.partition("://")
        return f"{SOURCE_PREFIX}{scheme}{slashes}{rest.rpartition('@')[2] if '@' in rest.partition('/')[0] else rest}>"

    @property
    def location(self) -> list[str]:
        """The arguments that it takes to find the chart."""
        return [each for each in self.arguments if _flag(each) in _LOCATION]

    def content(self, name: str) -> bytes:
        """What a file of its values held when it was read, or nothing if only Helm can read it."""
        return next((each.files[name] for each in self.values if name in each.files), b"")


def chart_of(reference: str, arguments: list[str], *, allow_empty: bool) -> Chart:
    """Return the chart with the values that Helm's `arguments` give it, whose files are read now."""
    others = tuple(each for each in arguments if _flag(each) not in _VALUES)
    return Chart(reference, others, read_values(arguments, allow_empty=allow_empty))


def helm_arguments(version: str | None, values: list[str], set_values: list[str], more: list[str]) -> list[str]:
    """Return our flags as Helm spells them. `more` are those of `--helm-arg`."""
    for argument in more:
        if _flag(argument) not in (*_VALUES, *_LOCATION, *_OTHERS):
            if (flag := _flag(argument).rstrip("=")) in _OURS:
                raise InputError(f"--helm-arg does not take {flag}, which is a flag of our own")
            raise InputError(
                f"--helm-arg does not take {_flag(argument)}. It takes these, as in --helm-arg=--set-string=a=1: "
                + " ".join((*_VALUES, *_LOCATION, *_OTHERS))
            )
        if argument.strip() in (*_VALUES, "--version="):
            raise InputError(f"--helm-arg={argument} is blank; is a variable unset?")
    own = [f"--version={version}"] if version else []
    own += [*(f"--values={each}" for each in values), *(f"--set={each}" for each in set_values)]
    return [*own, *more]


def _flag(argument: str) -> str:
    return "".join(argument.partition("=")[:2])
