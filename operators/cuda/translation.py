"""Writes a portable kernel's Python as CUDA. Whatever it does not know, it refuses.

CuPy's own translator is experimental and takes another dialect than numba, so one body could not serve both.
A variable keeps the type of its first value and ends with its block. `//` and `%` are for numbers from zero up.
"""

import ast
import inspect
import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

C_TYPES = {
    "bool": "bool",
    "int16": "short",
    "int64": "long long",
    "float32": "float",
    "float64": "double",
    "complex64": "float2",
    "complex128": "double2",
}
OPERATORS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "* 1.0 /", ast.FloorDiv: "/", ast.Mod: "%"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.And: "&&", ast.Or: "||", ast.Not: "!", ast.USub: "-"},
}
FUNCTIONS = {
    **{"min": "least", "max": "greatest", "abs": "absolute", "int": "whole", "complex": "complex"},
    **{"np.sqrt": "sqrt", "np.rint": "rint", "np.arctan2": "atan2", "np.isnan": "is_nan"},
    **{"np.cos": "cos", "np.sin": "sin"},
}
ENTRY = "run"
"""The name of every translated kernel in its own module."""


class Parameter(NamedTuple):
    """An array is passed as its address and then the length of each axis. A number has no axes."""

    dtype: str
    axes: int


def translate(function: Callable[..., None], parameters: Sequence[Parameter]) -> str:
    helpers: dict[str, str] = {}
    writer, declared, arrays = _Writer(function, helpers), [], []
    for name, (dtype, axes) in zip(writer.parameters, parameters, strict=True):
        if not axes:
            declared.append(f"const {C_TYPES[dtype]} {name}")
            continue
        lengths = [f"{name}length{axis}" for axis in range(axes)]
        declared += [f"{C_TYPES[dtype]}* {name}data", *(f"long long {length}" for length in lengths)]
        arrays.append(f"const Array<{C_TYPES[dtype]}, {axes}> {name}{{{name}data, {{{', '.join(lengths)}}}}};")
    body = "\n".join([*arrays, writer.kernel_body()])
    entry = f'extern "C" __global__ void {ENTRY}({", ".join(declared)}) {{\n{body}\n}}'
    return "\n".join(["namespace python {", *helpers.values(), entry, "}"])


class _Writer:
    """Of one function. Its names gain an underscore, so that none is a word of C++."""

    def __init__(self, function: Callable[..., Any], helpers: dict[str, str]) -> None:
        self._function, self._helpers = function, helpers
        tree: Any = ast.parse(inspect.getsource(function)).body[0]
        self._statements, names = tree.body, [argument.arg for argument in tree.args.args]
        self._known = set(names)
        self.parameters = [f"{name}_" for name in names]

    def kernel_body(self) -> str:
        """The nested `prange` loops become one loop over all their rounds."""
        *before, loop = self._statements
        lines, inner, loops = [self._statement(one, "const auto") for one in before], [loop], []
        while isinstance(last := inner[-1], ast.For) and ast.unparse(last.iter).startswith("prange("):
            loops.append(inner.pop())
            inner += last.body
        counts = [self._value(one.iter.args[0]) for one in loops]
        lines.append(f"FOR_EACH(id, {' * '.join(counts)}) {{")
        for depth, one in enumerate(loops):
            place = f"{' / '.join(['id', *counts[depth + 1 :]])} % {counts[depth]}"
            lines.append(self._assignment(one.target, place, "const auto"))
        return "\n".join([*lines, self._block(inner), "}"])

    def helper(self, name: str) -> str:
        kinds = ", ".join(f"class {parameter}kind" for parameter in self.parameters)
        parameters = ", ".join(f"{parameter}kind {parameter}" for parameter in self.parameters)
        return f"template <{kinds}> __device__ auto {name}({parameters}) {self._block(self._statements)}"

    def _block(self, statements: Sequence[ast.stmt], *known: str) -> str:
        outer, self._known = self._known, self._known | set(known)
        text = "\n".join(["{", *map(self._statement, statements), "}"])
        self._known = outer
        return text

    def _statement(self, node: ast.stmt, declaration: str = "auto") -> str:
        match node:
            case ast.Expr(ast.Constant(str())):
                return ""
            case ast.Expr(call):
                return f"{self._value(call)};"
            case ast.Assign([ast.Tuple(targets)], ast.Attribute(attr="shape") as shape):
                lengths = ((target, f"{self._value(shape)}[{axis}]") for axis, target in enumerate(targets))
                return " ".join(self._assignment(*pair, declaration) for pair in lengths)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                held = [f"value{node.lineno}_{number}" for number in range(len(values))]
                first = [f"const auto {name} = {self._value(value)};" for name, value in zip(held, values)]
                return " ".join(first + [self._assignment(*pair, declaration) for pair in zip(targets, held)])
            case ast.Assign([target], value):
                return self._assignment(target, self._value(value), declaration)
            case ast.AugAssign(target, operator, value):
                return self._assignment(target, self._value(ast.BinOp(target, operator, value)), declaration)
            case ast.If(test, body, otherwise):
                return f"if ({self._value(test)}) {self._block(body)} else {self._block(otherwise)}"
            case ast.While(test, body, []):
                return f"while ({self._value(test)}) {self._block(body)}"
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), bounds), body, []):
                given = [self._value(bound) for bound in bounds]
                start, stop, step = ["0", *given, "1"] if len(given) == 1 else [*given, "1"][:3]
                within = f"{step} > 0 ? {name}_ < stop : {name}_ > stop"
                heading = f"for (long long {name}_ = {start}, stop = {stop}; {within}; {name}_ += {step})"
                return f"{heading} {self._block(body, name)}"
            case ast.Return(ast.expr() as value):
                return f"return {self._value(value)};"
            case ast.Continue():
                return "continue;"
        raise self._refusal(node)

    def _assignment(self, target: ast.expr, value: str, declaration: str) -> str:
        match target:
            case ast.Subscript():
                return f"put({self._element(target)}, {value});"
            case ast.Name("_"):
                return ""
            case ast.Name(name) if name in self._known:
                return f"{name}_ = {value};"
            case ast.Name(name):
                self._known.add(name)
                return f"{declaration} {name}_ = {value};"
        raise self._refusal(target)

    def _element(self, node: ast.Subscript) -> str:
        indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        return f"{self._value(node.value)}.at({', '.join(map(self._value, indices))})"

    def _value(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(number):
                return self._literal(number, node)
            case ast.Name(name):
                return f"{name}_" if name in self._known else self._literal(self._global(name), node)
            case ast.Attribute(owner, "real" | "imag" | "shape" as part):
                return f"{self._value(owner)}.{part}"
            case ast.Attribute(ast.Name(name), constant) if isinstance(self._global(name), ModuleType):
                return self._literal(getattr(self._global(name), constant), node)
            case ast.Subscript(ast.Attribute(attr="shape") as shape, axis):
                return f"{self._value(shape)}[{self._value(axis)}]"
            case ast.Subscript():
                return f"widened({self._element(node)})"
            case ast.UnaryOp(operator, operand) if type(operator) in OPERATORS:
                return f"({OPERATORS[type(operator)]}{self._value(operand)})"
            case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
                return f"({self._value(left)} {OPERATORS[type(operator)]} {self._value(right)})"
            case ast.BoolOp(operator, values):
                return "(" + f" {OPERATORS[type(operator)]} ".join(map(self._value, values)) + ")"
            case ast.Compare(left, operators, rights) if all(type(one) in OPERATORS for one in operators):
                sides = [self._value(side) for side in (left, *rights)]
                pairs = (f"{a} {OPERATORS[type(one)]} {b}" for a, one, b in zip(sides, operators, sides[1:]))
                return f"({' && '.join(pairs)})"
            case ast.IfExp(test, chosen, otherwise):
                return f"({self._value(test)} ? {self._value(chosen)} : {self._value(otherwise)})"
            case ast.Call(ast.Attribute(number, "conjugate"), [], []):
                return f"conjugate({self._value(number)})"
            case ast.Call(ast.Name("len"), [array], []):
                return f"{self._value(array)}.shape[0]"
            case ast.Call(function, arguments, []):
                return f"{self._callee(function)}({', '.join(map(self._value, arguments))})"
        raise self._refusal(node)

    def _callee(self, node: ast.expr) -> str:
        """A function of the prelude, or a numba kernel, which is translated too."""
        if (name := ast.unparse(node)) in FUNCTIONS:
            return FUNCTIONS[name]
        if not (source := getattr(self._global(name), "py_func", None)):
            raise self._refusal(node)
        if (callee := f"call_{name.lstrip('_')}") not in self._helpers:
            self._helpers[callee] = _Writer(source, self._helpers).helper(callee)
        return callee

    def _global(self, name: str) -> Any:
        return self._function.__globals__.get(name)

    def _literal(self, number: Any, node: ast.expr) -> str:
        match number:
            case bool():
                return str(number).lower()
            case int():
                return f"({number}LL)"
            case float() if not math.isinf(number):
                return 'nan("")' if math.isnan(number) else f"({number!r})"
            case complex():
                return f"complex({number.real!r}, {number.imag!r})"
        raise self._refusal(node)

    def _refusal(self, node: ast.AST) -> TypeError:
        return TypeError(f"{self._function.__name__} is not portable at `{ast.unparse(node).splitlines()[0]}`")
