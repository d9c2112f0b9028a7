"""Turn the arguments of `list` and `watch` into a query, and print what `list` finds."""

from dataclasses import replace

from kapplyx import query
from kapplyx.commandline.exits import Exit
from kapplyx.commandline.flags import Common, Layout, Where, split
from kapplyx.core.errors import InputError
from kapplyx.core.options import Options
from kapplyx.output import tables
from kapplyx.query import Membership, Query
from kapplyx.release.sets.applyset import ApplySet
from kapplyx.release.sets.history import History
from kapplyx.rules.columns import FieldPath, parse_columns
from kapplyx.selectors import Selector


def query_of(where: Where, kinds: str | None, selector: Selector, namespace: str) -> Query:
    return Query(
        kinds=() if kinds is None else tuple(kinds.split(",")),
        namespace="" if where.all_namespaces else namespace,
        selector=selector,
        fields=tuple(where.field_selector or ()),
    )


def list_objects(
    common: Common,
    where: Where,
    layout: Layout,
    words: list[str],
    selector: Selector,
    set_name: str | None,
    *,
    print_selector: bool,
    fail_if_empty: bool,
) -> Exit:
    """Run `kapplyx list`. The arguments are checked before any cluster is contacted."""
    terminal = common.terminal
    order = FieldPath.parse(layout.sort_by) if layout.sort_by else None
    form, columns = _columns(layout, common)
    chosen = replace(_of_words(where, words, selector), sort_by=order)
    options = Options(set_name=set_name, set_namespace=common.namespace)
    if print_selector:
        if set_name:
            applyset = ApplySet(set_name, common.namespace or common.connect().namespace)
            chosen = replace(chosen, members=Membership(applyset.id))
        terminal.out.line(str(chosen.labels))
        return Exit.OK
    cluster = common.connect()
    chosen = replace(chosen, namespace="" if where.all_namespaces else common.namespace or cluster.namespace)
    if set_name:
        stored = History.read(cluster, options)
        chosen = replace(chosen, members=Membership(stored.set.id, *stored.set.scope(stored.record)))
    emit, show_secrets = terminal.emit, common.show_secrets
    if form == "name":
        tables.print_names(terminal, found := query.names(cluster, chosen, emit, show_secrets=show_secrets))
    elif form in ("json", "yaml"):
        found = query.objects(cluster, chosen, emit, show_secrets=show_secrets)
        tables.print_objects(terminal, found, as_yaml=form == "yaml", single=len(chosen.named) == 1)
    elif columns.custom:
        found = query.objects(cluster, chosen, emit, show_secrets=show_secrets, managed_fields=True)
        tables.print_custom(terminal, found, columns)
    else:
        columns = replace(columns, namespace=chosen.spans_namespaces, kind=bool(set_name and not words))
        found = query.tables(cluster, chosen, emit, metadata=columns.need_metadata, show_secrets=show_secrets)
        tables.print_tables(terminal, found, columns)
    tables.print_outcome(terminal, found, "" if chosen.spans_namespaces else chosen.namespace, named=bool(chosen.named))
    if any(each.error for each in found):
        return Exit.FAILED
    return Exit.FOUND if fail_if_empty and not any(each.rows for each in found) else Exit.OK


def _of_words(where: Where, words: list[str], selector: Selector) -> Query:
    """Build a query from `KIND[,KIND] [NAME...]` or `KIND/NAME...`. The namespace is left to the caller."""
    if any("/" in word for word in words):
        if not all(word.count("/") == 1 for word in words):
            raise InputError("write either KIND NAME... or KIND/NAME..., with one / in each")
        named = [(kind, name) for kind, _, name in (word.partition("/") for word in words)]
    else:
        named = [(kind, name) for kind in split(words[:1]) for name in words[1:]]
    for _, name in named:
        if not name.strip():
            raise InputError("a name is blank; is a variable unset?")
        if name in (".", "..") or not name.isprintable():
            raise InputError(f"{name!r} is not an object's name")
    if named and where.field_selector:
        raise InputError("--field-selector takes no names; add metadata.name=NAME to it")
    return replace(query_of(where, words[0] if words and not named else None, selector, ""), named=tuple(named))


def _columns(layout: Layout, common: Common) -> tuple[str, tables.Columns]:
    """Return the `-o` value without its argument, and the columns."""
    form, _, spec = (common.output or "").partition("=")
    if form == "custom-columns":
        if layout.show_labels or layout.label_columns:
            raise InputError("-o custom-columns takes no --show-labels or -L; add a column such as :.metadata.labels")
        return form, tables.Columns(headers=not layout.no_headers, custom=parse_columns(spec))
    form = common.format("table", "wide", "name", "json", "yaml", "custom-columns=HEADER:PATH")
    return form, tables.Columns(
        wide=form == "wide",
        labels=layout.show_labels,
        label_keys=split(layout.label_columns),
        headers=not layout.no_headers,
    )
