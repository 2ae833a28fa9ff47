"""Writes the instructions and blocks of an LLVM function. Text is far quicker to make than llvmlite's objects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce

_RARELY = ', !prof !{!"branch_weights", i32 1, i32 1000}'


class Instructions:
    """An LLVM function that takes 64-bit integers and returns one. Values are represented by their names in the IR."""

    def __init__(self, name: str, parameters: tuple[str, ...], declarations: dict[str, None]) -> None:
        """Begin the function. Any intrinsics that it calls are added to `declarations`."""
        self.name = name
        self.parameters = parameters
        self.lines: list[str] = []
        self._declarations = declarations
        self._head = [f"define i64 @{name}({', '.join(f'i64 %{each}' for each in parameters)}) nounwind {{"]
        self._count = 0
        self._exits: dict[int, str] = {}
        self._skips_to: str | None = None

    def text(self) -> str:
        exits = [f"{label}: ret i64 {status}" for status, label in self._exits.items()]
        return "\n".join([*self._head, *self.lines, *exits, "}"])

    def _fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def compute(self, instruction: str) -> str:
        self._count += 1
        self.lines.append(f"%v{self._count} = {instruction}")
        return f"%v{self._count}"

    def call(self, result: str, name: str, *arguments: tuple[str, str]) -> str:
        if name.startswith("llvm."):
            self._declarations[f"declare {result} @{name}({', '.join(kind for kind, _ in arguments)})"] = None
        return self.compute(f"call {result} @{name}({', '.join(map(' '.join, arguments))})")

    def cell(self, kind: str) -> str:
        """Allocate stack space for a mutable value, and return a pointer to it."""
        self._head.append(f"%{(name := self._fresh())} = alloca {kind}")
        return f"%{name}"

    def variable(self, kind: str, value: str) -> str:
        """Allocate a mutable value on the stack, initialise it to `value`, and return a pointer to it."""
        self.store(kind, value, cell := self.cell(kind))
        return cell

    def update(self, pointer: str, instruction: str, value: str) -> str:
        """Update a stored value in place, as `+=` does for the instruction "add i64". Return the new value."""
        kind = instruction.split()[1]
        self.store(kind, result := self.compute(f"{instruction} {self.load(kind, pointer)}, {value}"), pointer)
        return result

    def address(self, pointer: str) -> str:
        return self.compute(f"ptrtoint ptr {pointer} to i64")

    def element(self, kind: str, address: str, index: str) -> str:
        """Return a pointer to an element of an array whose elements have the type `kind`."""
        return self.compute(f"getelementptr {kind}, ptr {self.word(address, 0)}, i64 {index}")

    def word(self, address: str | int, index: str | int) -> str:
        """Return a pointer to a 64-bit word of an array."""
        if isinstance(address, int):
            return self.after(f"inttoptr (i64 {address} to ptr)", index)
        return self.after(self.compute(f"inttoptr i64 {address} to ptr"), index)

    def after(self, pointer: str, words: str | int) -> str:
        return self.compute(f"getelementptr i64, ptr {pointer}, i64 {words}") if words else pointer

    def load(self, kind: str, pointer: str) -> str:
        return self.compute(f"load {kind}, ptr {pointer}")

    def store(self, kind: str, value: str | int, pointer: str) -> None:
        self.lines.append(f"store {kind} {value}, ptr {pointer}")

    def load_vector(self, kind: str, pointer: str) -> str:
        return self.compute(f"load {kind}, ptr {pointer}, align 8")

    def store_vector(self, kind: str, value: str, pointer: str) -> None:
        self.lines.append(f"store {kind} {value}, ptr {pointer}, align 8")

    def finish(self, value: str | int) -> None:
        self.lines.append(f"ret i64 {value}")

    def finish_early(self, value: str) -> None:
        self.lines.append(f"ret i64 {value}\n{self._fresh()}:")

    def exit_if(self, flag: str, status: int) -> None:
        if flag != "false":
            onward, label = self._fresh(), self._skips_to or self._exits.setdefault(status, self._fresh())
            self.lines.append(f"br i1 {flag}, label %{label}, label %{onward}\n{onward}:")

    @contextmanager
    def skipped_on_exit(self) -> Iterator[None]:
        """Open a block in which `exit_if` jumps to the end of the block, and does not leave the function."""
        self._skips_to = end = self._fresh()
        with self._scope():
            yield
        self._skips_to = None
        self.lines.append(f"br label %{end}\n{end}:")

    @contextmanager
    def _scope(self) -> Iterator[None]:
        """Open the scope of a block. A value that is computed within a block cannot be used after it."""
        yield

    @contextmanager
    def where(self, flag: str, rarely: bool = False) -> Iterator[None]:
        if flag == "true":
            with self._scope():
                yield
            return
        inside, after = self._fresh(), self._fresh()
        self.lines.append(f"br i1 {flag}, label %{inside}, label %{after}{_RARELY * rarely}\n{inside}:")
        with self._scope():
            yield
        self.lines.append(f"br label %{after}\n{after}:")

    @contextmanager
    def loop(self, count: str) -> Iterator[str]:
        """Emit a loop over `range(count)`, and yield its counter."""
        counter, head = self.cell("i64"), self._fresh()
        self.store("i64", 0, counter)
        self.lines.append(f"br label %{head}\n{head}:")
        index = self.load("i64", counter)
        with self.where(self.compute(f"icmp slt i64 {index}, {count}")):
            yield index
            self.store("i64", self.compute(f"add nuw nsw i64 {index}, 1"), counter)
            self.lines.append(f"br label %{head}\n{self._fresh()}:")

    def choose(self, flag: str, kind: str, then: str, otherwise: str) -> str:
        return self.compute(f"select i1 {flag}, {kind} {then}, {kind} {otherwise}")

    def chain(self, instruction: str, values: Iterable[str]) -> str:
        return reduce(lambda left, right: self.compute(f"{instruction} {left}, {right}"), values)
