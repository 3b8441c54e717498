from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_one_another_in_a_circle():
    """Deferred imports count too."""
    graph = grimp.build_graph("envlock", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # Importing a module runs its package's __init__ first, unless the importer is in that package.
    for module, imported in imports.items():
        packages = {name.rpartition(".")[0] for name in imported}
        imported |= {name for name in packages if name and not f"{module}.".startswith(f"{name}.")}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 200
