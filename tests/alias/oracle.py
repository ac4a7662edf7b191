"""Runs a script on PyTorch itself: python oracle.py SCRIPT [ARGUMENTS]"""

import runpy
import sys
import types

# These register torchvision's compiled ops, which do not load beside another build of PyTorch.
for name in ("torchvision._meta_registrations", "torchvision._autograd_registrations"):
    sys.modules[name] = types.ModuleType(name)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
