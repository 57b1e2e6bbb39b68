"""The names of a linear model's parameters."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Naming:
    """The channels of the whole model, and the terms in which its paths are reported."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    shared: bool = False
    process: bool = False
    discrete: bool = False

    def path(self, name: str, output: int, input: int) -> str:
        """Such as "gain[T1,Q1]", or the bare name when there is one path."""
        several = len(self.inputs) * len(self.outputs) > 1
        return f"{name}[{self.outputs[output]},{self.inputs[input]}]" if several else name

    def output(self, name: str, output: int) -> str:
        """Such as "offset[T1]", or the bare name when there is one output."""
        return f"{name}[{self.outputs[output]}]" if len(self.outputs) > 1 else name

    def pole(self, name: str, output: int, input: int) -> str:
        """The name of something that belongs to a denominator."""
        return name if self.shared else self.path(name, output, input)

    def denominator(self, order: int, output: int, input: int) -> list[str]:
        """By slot, for `order` free poles."""
        names = [f"a{order - k}" for k in range(order)]
        if self.process:
            names = [[], ["tau"], ["omega", "zeta"]][order]
        return [self.pole(name, output, input) for name in names]

    def numerator(self, zeros: int, output: int, input: int) -> list[str]:
        """By slot."""
        names = (
            ["gain", "tau_zero"] if self.process else [f"b{zeros - j}" for j in range(zeros + 1)]
        )
        return [self.path(name, output, input) for name in names[: zeros + 1]]

    def series(self, letter: str, count: int, output: int, input: int | None = None) -> list[str]:
        """A discrete polynomial's coefficients, of a path or of an output."""
        names = [f"{letter}{k + 1}" for k in range(count)]
        return [
            self.output(n, output) if input is None else self.path(n, output, input) for n in names
        ]

    def state(self, derivative: int, output: int, input: int) -> str:
        """An initial value, named as `TransferFunction.state_names` does."""
        source = f"[{self.inputs[input]}]" if len(self.inputs) > 1 else ""
        suffix = f"({derivative})" if self.discrete else "'" * derivative
        return self.outputs[output] + suffix + source

    def noise(self, orders: tuple[int, int], output: int) -> list[str]:
        """The AR coefficients, then the MA ones."""
        pairs = zip("dc" if self.discrete else ("ar", "ma"), orders, strict=True)
        return [self.output(f"{kind}{k + 1}", output) for kind, n in pairs for k in range(n)]
