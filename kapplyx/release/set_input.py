"""What `apply` and `diff` are given for one set."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from kapplyx.core.model import Manifest
from kapplyx.core.options import Options

if TYPE_CHECKING:
    from kapplyx.release.charts.input import ChartInput


class SetInput(NamedTuple):
    """The objects of the files, the options, and the chart, which is not rendered yet."""

    manifests: Sequence[Manifest]
    options: Options
    chart: "ChartInput | None"
