"""The memory from which generated code reads the parameters that a program leaves open."""

from __future__ import annotations

import numpy as np

from mdpspec.builder.symbolic.lower_expressions import ExpressionLowering
from mdpspec.ir.open_parameters import numbers_in
from mdpspec.ir.program import Program


class OpenNumbers:
    def __init__(self, program: Program, lowering: ExpressionLowering) -> None:
        """Allocate the memory, and bind each cell of the program's open parameters to one word of it."""
        self._names = [name for name, parameter in program.parameters.items() if parameter.cells]
        self._cells = [cell for name in self._names for cell in program.parameters[name].cells]
        self._words = np.zeros(len(self._cells), np.int64)
        terms = lowering.terms
        for place, cell in enumerate(self._cells):
            where = terms.int_zero, terms.constant(place)
            lowering.bind(cell, terms.make("peek", where, cell.real, (cell.low, cell.high), self._words.ctypes.data))

    def fill(self, program: Program) -> None:
        """Fill the memory from a program in which the open parameters have values."""
        numbers = (number for name in self._names for number in numbers_in(program.parameters[name].value))
        for place, (cell, number) in enumerate(zip(self._cells, numbers, strict=True)):
            self._words.view(float if cell.real else np.int64)[place] = number
