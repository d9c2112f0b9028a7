"""Find the signs that an input is not all that was meant, which would make `--prune` delete objects by mistake."""

from dataclasses import replace
from functools import cache, partial

from kapplyx.core.errors import Source
from kapplyx.core.options import IncompleteInput, Options
from kapplyx.manifests.loading import Loaded, objects_named_in
from kapplyx.manifests.reading import source_of
from kapplyx.manifests.sources import Input, file_names


def with_incomplete_input(options: Options, given: Input, loaded: Loaded) -> Options:
    """Note empty sources and unread subfolders in options that prune."""
    if not options.prune:
        return options
    sources = {source_of(name).file: _files(given._replace(files=(name,))) for name in given.files}
    if given.kustomize:
        sources[f"<kustomize {given.kustomize}>"] = [f"<kustomize {given.kustomize}>"]
    empty = [name for name, files in sources.items() if loaded.occupied.isdisjoint(files)]
    empty += [file for name, files in sources.items() for file in files if file in loaded.blank and name not in empty]
    unread = sorted(set(_files(given._replace(recursive=True))).difference(*sources.values()))
    incomplete = IncompleteInput(
        () if given.allow_empty else tuple(map(Source, empty)),
        cache(partial(objects_named_in, given._replace(files=tuple(unread), kustomize=None))) if unread else None,
    )
    return replace(options, incomplete=incomplete)


def _files(given: Input) -> list[str]:
    return [source_of(name).file for name in file_names(given, lambda _: None)]
