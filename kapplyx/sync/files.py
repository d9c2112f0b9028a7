"""Follow edits to the input, and keep the last good version of it."""

import os
from contextlib import suppress
from pathlib import Path

from kapplyx.core.errors import InputError, Problem, Source
from kapplyx.core.events import Emit, Note, Warn, errors_of
from kapplyx.core.model import Manifest
from kapplyx.core.options import Options
from kapplyx.manifests.incomplete import with_incomplete_input
from kapplyx.manifests.loading import Loaded, load_sources
from kapplyx.manifests.sources import Input, file_names
from kapplyx.rules.masking.masked_input import refuse_masked

_Signature = list[tuple[str, int, int, int]]


class FollowedInput:
    """It polls `stat`, which sees through atomic renames and the symlink swaps of a ConfigMap volume."""

    def __init__(self, given: Input, emit: Emit) -> None:
        if "-" in given.files and (given.files[1:] or given.kustomize):
            raise InputError("stdin can be read only once, so sync takes it only as its sole input")
        self._given = given
        self._emit = emit
        self._loaded = self._last_seen = self._signature()
        self._good = self._load()
        self.broken = False

    @property
    def manifests(self) -> list[Manifest]:
        return self._good.manifests

    def edited(self) -> bool:
        """Whether the files have changed, and then stood still from one call to the next."""
        before, self._last_seen = self._last_seen, self._signature()
        return self._loaded != self._last_seen == before

    def reload(self) -> None:
        """Does nothing while the files are being written."""
        signature = self._signature()
        if "-" in self._given.files or signature != self._last_seen:
            return
        try:
            loaded = self._load()
            self._check_none_emptied(loaded.occupied)
        except InputError as error:
            self._loaded = signature
            self.reject(error)
            return
        if self._signature() == signature:
            self._loaded, self._good, self.broken = signature, loaded, False

    def with_incomplete_input(self, options: Options) -> Options:
        return with_incomplete_input(options, self._given, self._good)

    def reject(self, error: InputError) -> None:
        self.broken = True
        for event in errors_of(error):
            self._emit(event)
        self._emit(Note("The last good input stays in force, and nothing is pruned."))

    def _load(self) -> Loaded:
        loaded = load_sources(self._given, lambda problem: self._emit(Warn(str(problem))))
        refuse_masked(loaded.manifests)
        return loaded

    def _check_none_emptied(self, occupied: set[str]) -> None:
        """A file that is there but has lost all its objects is most likely a write that failed."""
        if self._given.allow_empty or self._given.selector:
            return
        gone = {each.source.file for each in self.manifests} - occupied
        message = "it is empty now; delete the file if its objects are meant to go"
        if emptied := sorted(gone.intersection(self._names())):
            raise InputError([Problem(message, Source(name)) for name in emptied])

    def _names(self) -> list[str]:
        names = file_names(self._given, lambda _: None)
        for folder, _, files in os.walk(self._given.kustomize) if self._given.kustomize else ():
            names += sorted(str(Path(folder, name)) for name in files)
        return names

    def _signature(self) -> _Signature:
        signature = []
        for name in self._names():
            with suppress(OSError):
                status = Path(name).stat()
                signature.append((name, status.st_ino, status.st_ctime_ns, status.st_size))
        return signature
