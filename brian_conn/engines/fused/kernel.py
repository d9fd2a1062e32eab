"""A model's kernel: its source, and the compiled module."""

import platform
from functools import lru_cache
from types import ModuleType

from ...brian.compilation import compile_extension, render_template
from .constants import render_constants
from .job import STRUCTS
from .loops import render_stage
from .program import STAGES, Program

#: The lane counts of a block of runs: one SIMD vector, or four.
NARROW, WIDE = 8, 32
_COMPILER_FLAGS = [
    # As fast as -O3, with a shorter compile.
    *("-O2", "-funswitch-loops", "-fpeel-loops"),
    *("-fopenmp-simd", "-fno-wrapv", "-fstrict-overflow"),
    # vector_math.h needs exact rounding, and the stepper needs to see NaN.
    *("-fno-fast-math", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast"),
    *(["-mprefer-vector-width=512"] if platform.machine() == "x86_64" else []),
]


@lru_cache(maxsize=256)
def load_kernel(program: Program, lanes: int) -> ModuleType:
    """Each lane count is compiled on first use, which halves the time to a first result."""
    purpose = "the model's kernel" + (f" for blocks of {lanes} runs" if lanes > 1 else "")
    return compile_extension(render_source(program, lanes), purpose, _COMPILER_FLAGS)


def render_source(program: Program, lanes: int) -> str:
    """The source depends on the equations, not on a protocol, a count or a parameter's value."""
    return render_template(
        "engines/fused",
        "kernel.pyx.jinja",
        structs=STRUCTS,
        is_stochastic=program.system.is_stochastic,
        constants=render_constants(program),
        lanes=lanes,
        bodies={stage: render_stage(program, stage, lanes) for stage in STAGES},
    )
