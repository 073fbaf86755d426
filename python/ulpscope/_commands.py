"""The commands, on files and on arrays."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, Unpack

from . import _core
from ._arrays import Array, format_name
from ._errors import Error, warn_of
from ._options import CheckOptions, DiffOptions, DumpOptions, Globs, ModelOptions
from ._report import Report
from ._sources import Path, Tensors, arrays_of, is_path, options_of, path_text, source_of

# A path in any form that the command takes, or a PyTorch module or function.
Model: TypeAlias = Path | Callable[..., Any]


def model_file(model: Model, inputs: Tensors, **options: Any) -> list[tuple[str, _core.Source]]:
    if not is_path(model):
        raise TypeError(f"a model is a path, or a PyTorch module or function, not {type(model).__name__}.")
    return [("MODEL", _core.source_named(path_text(model))), *options_of({"inputs": inputs, **options})]


def _as_command(options: DiffOptions, compare: Callable[[], Report]) -> Report:
    """Runs `compare` so that no output overwrites a file that it reads, and an exception reaches the report files."""
    return _core.as_command(options_of({"junit": options.get("junit"), "html": options.get("html")}), compare)


def load(source: Path) -> dict[str, Array]:
    """Reads a file or a folder of tensors, in the order of execution where that is known.

    Args:
        source: A path, "FILE:NAME" for one tensor, or "FILE:f32:2x33x1024" for a file with no header.

    Returns:
        New arrays by name; a name that repeats gains "#2", "#3" and so on. A format that NumPy lacks is widened
        exactly: bf16, fp8 and quantised blocks to float32, and narrow integers to 8 bits.
    """
    return arrays_of(_core.load(_core.source_named(path_text(source))))


def save(path: Path, tensors: Tensors, *, dtype: object = None, compress: bool = False) -> None:
    """Writes tensors in their own formats and order. The file appears whole or not at all.

    Args:
        path: A .safetensors, .npz, .npy or .png file, or else raw bytes. The last three take a single tensor.
        tensors: An array, a dict of arrays, or the path of other tensors.
        dtype: A format such as "bf16", to round the floating-point tensors to.
        compress: Whether to deflate a .npz file.
    """
    format = None if dtype is None else format_name(dtype)
    warn_of(_core.save(source_of(tensors, "tensors"), path_text(path), format, bool(compress)).notes)


def run(
    model: Model,
    inputs: Tensors = None,
    *,
    precision: object = None,
    stages: Globs | None = None,
    **options: Unpack[ModelOptions],
) -> dict[str, Array]:
    """Evaluates a model in some precision, and returns its outputs as `load` would. Warns of the first overflow.

    Args:
        model: As in `check`.
        inputs: As in `check`.
        precision: "declared" (the default), "f64", "f16", settings such as "f16,unit=hopper", or a .toml file.
        stages: "all", or globs for the stages or modules to return in place of the outputs.
        **options: The other options of `ulpscope run`, such as `set={"unit": "ada"}` or `device="cuda"`.

    Raises:
        Error: If the model or its inputs cannot be used.
        KernelFault: If a kernel of a launch file goes wrong.
    """
    if not callable(model):
        return arrays_of(_core.run(model_file(model, inputs, precision=precision, stages=stages, **options)))
    from .torch import _reference

    return arrays_of(_reference.run(model, inputs, precision=precision, stages=stages, **options))


def diff(reference: Tensors, port: Tensors, **options: Unpack[DumpOptions]) -> Report:
    """Pairs two sets of tensors, and says where and how they differ. With no rule, only plain rounding passes.

    Args:
        reference: A path, an array, or a dict of them in the order of execution. Arrays are not copied.
        port: The port's tensors, in any of the same forms.
        **options: Those of `ulpscope diff`, such as `ulp=2`, `baseline=tensors` or `only=["layers.0.*"]`.

    Raises:
        Error: If nothing can be compared.
    """

    def compare() -> Report:
        sides = [("REFERENCE", source_of(reference, "reference")), ("PORT", source_of(port, "port"))]
        return Report(_core.diff(sides + options_of(options)))

    return _as_command(options, compare)


def check(
    model: Model, port: Tensors, inputs: Tensors = None, *, precision: object = None, **options: Unpack[CheckOptions]
) -> Report:
    """Says for each stage of a port whether rounding explains its difference from a model, and names a tested cause.

    Args:
        model: The path of a model, or a PyTorch module or function, which is traced as it runs.
        port: What the port computed: a path, an array, or a dict of them. Or the path of a model, which is run.
        inputs: A path, an array, a tuple in the model's order, or a dict by name.
        precision: What the port computes in, such as "f16" or "storage=f32,operands=tf32". Inferred by default.
        **options: The other options of `ulpscope check`, such as `allow_missing=True` or `html="report.html"`.

    Raises:
        Error: If nothing can be compared. A fault in a launch file's kernel is not raised, but is in `Report.fault`.
    """
    return _check(model, port, inputs, precision, options, from_kernel=False)


def check_cases(
    model: Model, cases: Iterable[tuple[Tensors, Tensors]], *, precision: object = None, **options: Unpack[CheckOptions]
) -> Report:
    """Checks a port on several inputs, and gives one report, in which each stage has the number of its case.

    Args:
        cases: Pairs of what the port computed and the inputs that it had, as `check` takes them.

    A note says what none of the cases exercised. The other arguments are those of `check`.
    """
    pairs = list(cases)
    if not pairs or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise Error("give one case or more, each a pair of a port's results and its inputs.")

    def compare() -> Report:
        if not callable(model):
            arguments = model_file(model, None, precision=precision, **options)
            for port, inputs in pairs:
                arguments += [("PORT", source_of(port, "port")), *options_of({"inputs": inputs})]
            return Report(_core.check(arguments))
        from .torch import _reference

        own = {key: value for key, value in options.items() if key not in _reference.OUTPUT_OPTIONS}
        reports = [_reference.check(model, port, inputs, False, precision=precision, **own) for port, inputs in pairs]
        return Report(_core.pool(reports, options_of({key: options.get(key) for key in _reference.OUTPUT_OPTIONS})))

    return _as_command(options, compare)


def _check(
    model: Model, port: Tensors, inputs: Tensors, precision: object, options: CheckOptions, *, from_kernel: bool
) -> Report:
    def compare() -> Report:
        if callable(model):
            from .torch import _reference

            return Report(_reference.check(model, port, inputs, from_kernel, precision=precision, **options))
        arguments = model_file(model, inputs, precision=precision, **options)
        return Report(_core.check([*arguments, ("PORT", source_of(port, "port", from_kernel=from_kernel))]))

    return _as_command(options, compare)


def assert_matches(
    port_output: Tensors,
    reference_fn: Model,
    inputs: Tensors,
    precision: object = None,
    **options: Unpack[CheckOptions],
) -> None:
    """Asserts that `check` passes. This is a complete test of a kernel, with no tolerance to choose.

        ulpscope.assert_matches(my_softmax(x), lambda x: x.softmax(-1), x, precision="f16")

    Unlike in a dump, each array must have exactly the reference's shape, and a type no coarser than `precision`.

    Raises:
        AssertionError: With the report, if the verdict is "differs" or "undecided".
    """
    __tracebackhide__ = True
    report = _check(reference_fn, port_output, inputs, precision, options, from_kernel=True)
    if not report.passed:
        verb = "differs from" if report.verdict == "differs" else "cannot be shown to match"
        raise AssertionError(f"The port {verb} the reference.\n\n{report}")
