import grimp


def test_no_module_imports_itself_through_others():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("kapplyx", cache_dir=None)
    cycles = [
        " -> ".join((module, *way_back))
        for module in sorted(graph.modules)
        for imported in graph.find_modules_directly_imported_by(module)
        if (way_back := graph.find_shortest_chain(imported, module))
    ]
    assert cycles == []
