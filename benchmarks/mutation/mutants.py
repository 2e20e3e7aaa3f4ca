"""All the changes that mutmut's operators make to some lines of a file."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import libcst
from libcst.metadata import MetadataWrapper, PositionProvider
from mutmut.mutation.mutators import mutation_operators


@dataclass
class Mutant:
    path: Path
    line: int
    module: libcst.Module
    old: libcst.CSTNode
    new: libcst.CSTNode

    @property
    def name(self):
        return f"{self.path.stem}-{self.line}-{hashlib.sha256(str(self).encode()).hexdigest()[:6]}"

    def source(self):
        return self.module.deep_replace(self.old, self.new).code

    def __str__(self):
        old, new = (" ".join(self.module.code_for_node(node).split()) for node in (self.old, self.new))
        return f"{'/'.join(self.path.parts[-3:])}:{self.line}\n- {old}\n+ {new}"


class _NodesInFunctions(libcst.CSTVisitor):
    """Without signatures, annotations and docstrings, which no request executes."""

    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self):
        self.found, self._depth = [], 0

    def on_visit(self, node):
        if isinstance(node, libcst.FunctionDef):
            self._depth += 1
            node.body.visit(self)
            self._depth -= 1
            return False
        is_docstring = isinstance(node, libcst.Expr) and isinstance(node.value, libcst.BaseString)
        if is_docstring or isinstance(node, libcst.Annotation):
            return False
        if self._depth:
            self.found.append((node, self.get_metadata(PositionProvider, node).start.line))
        return True


def mutants_of(path, lines):
    wrapper, visitor = MetadataWrapper(libcst.parse_module(path.read_text())), _NodesInFunctions()
    wrapper.visit(visitor)
    for node, line in visitor.found:
        for kind, _, operator in mutation_operators if line in lines else ():
            if isinstance(node, kind):
                yield from (Mutant(path, line, wrapper.module, node, new) for new in operator(node))
