"""Runs a few lines of PTX as a kernel."""

import re

import numpy as np
from support.cuda_cases import custom_case, kernel_pass

# Each buffer's address is in a register of its name, as %x, and that of the thread's own 32-bit word in %x_own.
PROLOGUE = """.reg .pred %p<9>; .reg .b16 %h<17>; .reg .b32 %r<65>, %t, %lane, %warp, %block, %i; .reg .b64 %d<17>;
.reg .f32 %f<33>; mov.u32 %t, %tid.x; mov.u32 %block, %ctaid.x; and.b32 %lane, %t, 31; shr.u32 %warp, %t, 5;
mov.u32 %i, %ntid.x; mad.lo.u32 %i, %block, %i, %t;"""


def module_text(body, buffers, outside="", target="sm_90"):
    parameters = ", ".join(f".param .u64 {name}" for name in buffers)
    pointers = " ".join(
        f".reg .b64 %{name}, %{name}_own; ld.param.u64 %{name}, [{name}]; mad.wide.u32 %{name}_own, %i, 4, %{name};"
        for name in buffers
    )
    head = f".version 8.4\n.target {target}\n.address_size 64\n{outside}\n"
    return f"{head}.visible .entry kernel({parameters})\n{{\n{PROLOGUE}\n{pointers}\n{body}\nret;\n}}\n"


class Kernel:
    """Unless `outputs` says otherwise, there is one: y, with a u32 for each thread."""

    def __init__(self, ulpscope, body, inputs=None, outputs=None, *, block=32, grid=1, outside="", **keys):
        self.ulpscope = ulpscope
        inputs = inputs or {"x": np.arange(grid * block, dtype=np.uint32)}
        outputs = outputs or {"y": np.empty(grid * block, np.uint32)}
        self.text = module_text(body, [*inputs, *outputs], outside, keys.pop("target", "sm_90"))
        source = ulpscope.folder / "source" / "k.ptx"
        source.parent.mkdir(exist_ok=True)
        source.write_text(self.text)
        traits = {key: keys.pop(key) for key in ("unit", "zeroed") if key in keys}
        passes = [kernel_pass("kernel", grid, block, *inputs, *outputs, **keys)]
        self.case = custom_case(ulpscope.folder, source, inputs, outputs, passes, **traits)
        self.command = ["run", self.case.launch.name, "--inputs", self.case.inputs.name, "-o", "results.npz"]

    def run(self, *options):
        self.printed = self.ulpscope(*self.command, *options).stderr
        return dict(np.load(self.ulpscope.folder / "results.npz"))

    def y(self, *options):
        return self.run(*options)["y"].tolist()

    def fault(self, kind, *options):
        """The message of a fault of that kind."""
        (self.ulpscope.folder / "results.npz").unlink(missing_ok=True)
        fault = self.ulpscope.json(*self.command, *options, status=1)["fault"]
        assert fault["kind"] == kind, fault
        assert not (self.ulpscope.folder / "results.npz").exists()
        return fault["detail"]

    def refusal(self, *options):
        return self.ulpscope.error(*self.command, *options)

    def place(self, words):
        """As messages name the one line that has these words."""
        (number,) = [index + 1 for index, line in enumerate(self.text.splitlines()) if words in line]
        return f"k.ptx:{number}"


def places_in(message):
    return re.findall(r"k\.ptx:\d+", message)
