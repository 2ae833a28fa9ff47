"""Writes the instructions and blocks of an LLVM function. Text is far quicker to make than llvmlite's objects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce

_RARELY = ', !prof !{!"branch_weights", i32 1, i32 1000}'


class Instructions:
    """A function from 64-bit integers to one. A value is the text that names it."""

    def __init__(self, name: str, parameters: tuple[str, ...], declarations: dict[str, None]) -> None:
        """The intrinsics that it calls are added to `declarations`."""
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
        """Room on the stack for a value that changes."""
        self._head.append(f"%{(name := self._fresh())} = alloca {kind}")
        return f"%{name}"

    def variable(self, kind: str, value: str) -> str:
        """The same with a first value."""
        self.store(kind, value, cell := self.cell(kind))
        return cell

    def update(self, pointer: str, instruction: str, value: str) -> str:
        """As `+=` does for "add i64". Gives the new value."""
        kind = instruction.split()[1]
        self.store(kind, result := self.compute(f"{instruction} {self.load(kind, pointer)}, {value}"), pointer)
        return result

    def address(self, pointer: str) -> str:
        return self.compute(f"ptrtoint ptr {pointer} to i64")

    def element(self, kind: str, address: str, index: str) -> str:
        """A pointer into an array of another type."""
        return self.compute(f"getelementptr {kind}, ptr {self.word(address, 0)}, i64 {index}")

    def word(self, address: str | int, index: str | int) -> str:
        """A pointer to a 64-bit word of an array."""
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
        """A block from which `exit_if` goes to the block's end, and not out of the function."""
        self._skips_to = end = self._fresh()
        with self._scope():
            yield
        self._skips_to = None
        self.lines.append(f"br label %{end}\n{end}:")

    @contextmanager
    def _scope(self) -> Iterator[None]:
        """Spans each block. What is computed within one cannot be used after it."""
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
        """Counts from 0 to below `count`."""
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
