"""Two kinds of contract for import-linter, whose own can only forbid modules by name."""

import sys

from importlinter import Contract, ContractCheck, fields, output


class StandardLibraryOnly(Contract):
    modules = fields.SetField(subfield=fields.StringField())

    def check(self, graph, verbose):
        allowed, offences = {"expgrid", *sys.stdlib_module_names}, set()
        for module in (m for text in self.modules for m in graph.find_matching_modules(text)):
            for imported in graph.find_upstream_modules(module):
                if imported.partition(".")[0] not in allowed:
                    offences.add(" -> ".join(graph.find_shortest_chain(module, imported)))
        return ContractCheck(kept=not offences, metadata={"offences": sorted(offences)})

    def render_broken_contract(self, check):
        for offence in check.metadata["offences"]:
            output.print_error(offence)


class BackEndFolders(Contract):
    """It finds the folders itself, so that a new back end needs no line of configuration."""

    def check(self, graph, verbose):
        folders = [
            m.rpartition(".")[0] for m in graph.find_matching_modules("expgrid.backends.*.node")
        ]
        offences = [
            f"{importer} -> {module}"
            for folder in folders
            for module in graph.find_descendants(folder) | {folder}
            for importer in graph.find_modules_that_directly_import(module)
            if not importer.startswith(f"{folder}.") and importer != "expgrid.runner.docker_exec"
        ]
        return ContractCheck(kept=not offences, metadata={"offences": sorted(offences)})

    render_broken_contract = StandardLibraryOnly.render_broken_contract
