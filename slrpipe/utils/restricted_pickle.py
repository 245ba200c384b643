"""An allow-list unpickler that imports nothing and builds only plain data.

A subclass of `pickle.Unpickler` can restrict globals, but not time or memory: a few hundred bytes of nested tuples as a
dictionary key hang the interpreter, or overflow its stack. This one interprets the opcodes that `pickletools` parses.
"""

import itertools
import pickletools
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO, NamedTuple

MAX_OPCODE_COUNT = 2_000_000  # a tensor takes about 30


class Global(NamedTuple):
    """A reference to a class, function or constant, which is never resolved."""

    name: str  # with its module, as in `torch.FloatStorage`


class RestrictedUnpickler:
    """Calls only `functions`, which are keyed by global name, and `load_persistent`, with each persistent ID.

    Every other object becomes a `dict`, which holds the object's items if it was a mapping. Only string keys are kept.
    """

    def __init__(
        self, functions: Mapping[str, Callable[..., object]], load_persistent: Callable[[Any], object]
    ) -> None:
        self._functions, self._load_persistent = functions, load_persistent

    def load(self, file: BinaryIO) -> Any:
        """Read the next pickle of `file`. A malformed one raises `ValueError` or `LookupError`."""
        stack: list[Any] = []
        marks: list[int] = []
        memo: dict[Any, Any] = {}
        for opcode, argument, _ in itertools.islice(pickletools.genops(file), MAX_OPCODE_COUNT):
            match opcode.name:
                case "STOP":
                    return stack.pop()
                case "MARK":
                    marks.append(len(stack))
                case "BINPUT" | "LONG_BINPUT":
                    memo[argument] = stack[-1]
                case "MEMOIZE":
                    memo[len(memo)] = stack[-1]
                case "BINGET" | "LONG_BINGET":
                    stack.append(memo[argument])
                case "GET" | "PUT":
                    raise ValueError("pickle protocol 0 is not supported")
                case _:
                    if pickletools.markobject in opcode.stack_before:
                        start = marks.pop() - opcode.stack_before.index(pickletools.markobject)
                    else:
                        start = len(stack) - len(opcode.stack_before)
                    if start < 0:
                        raise ValueError(f"stack underflow at opcode {opcode.name}")
                    operands = stack[start:]
                    stack[start:] = [self._evaluate(opcode.name, argument, operands)] if opcode.stack_after else []
        raise ValueError(f"a pickle is past the limit of {MAX_OPCODE_COUNT:,} opcodes")

    def _evaluate(self, opcode_name: str, argument: Any, operands: list[Any]) -> object:
        match opcode_name, operands:
            case "GLOBAL", _:
                return Global(argument.replace(" ", "."))
            case "STACK_GLOBAL", [str(module), str(name)]:
                return Global(f"{module[:256]}.{name[:256]}")  # sliced, since a pickle can reuse a long string
            case "REDUCE", [Global(name), tuple(arguments)] if name in self._functions:
                return self._functions[name](*arguments[:16])
            case "BINPERSID", [identifier]:
                return self._load_persistent(identifier)
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX" | "EMPTY_DICT", _:
                return {}
            case "EMPTY_LIST", _:
                return []
            case "EMPTY_TUPLE" | "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3", _:
                return tuple(operands)
            case "NEWTRUE" | "NEWFALSE", _:
                return opcode_name == "NEWTRUE"
            case "SETITEM" | "SETITEMS", [dict(mapping), *items]:
                pairs = zip(items[::2], items[1::2], strict=True)
                mapping.update((key, value) for key, value in pairs if isinstance(key, str))
            case "APPEND" | "APPENDS", [list(sequence), *items]:
                sequence.extend(items)
        # The remaining opcodes either modify their first operand, as BUILD does, or push a literal.
        return operands[0] if operands else argument
