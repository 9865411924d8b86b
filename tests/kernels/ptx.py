"""Compiles recorded launches to sm_90 PTX, with no driver: `python -m tests.kernels.ptx FOLDER`."""

import pickle
import pkgutil
import sys
from pathlib import Path
from types import SimpleNamespace

from airweft.kernels.team_cuda import cuda

if __name__ == "__main__":
    # Device functions ask the driver which card to compile for.
    cuda.dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=(9, 0))
    for path in Path(sys.argv[1]).glob("*.cuda"):
        name, arguments = pickle.loads(path.read_bytes())
        kernel = pkgutil.resolve_name(name).cuda
        signature = (kernel.compiled.typeof_pyval(arguments),)
        ptx, _ = cuda.compile_ptx(kernel.entry, signature, cc=(9, 0))
        path.with_name(f"{name}.ptx").write_text(ptx)
