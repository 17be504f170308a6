"""Python imports this as it starts. It must parse in every release, Python 2 included."""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))
if hasattr(sys, "addaudithook") and "EXPGRID_TRACE" in os.environ:
    __import__("_expgrid_hook.start", fromlist=["start"]).start()

# Make way for the sitecustomize that this one hides.
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _folder]
_this = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as error:
    if getattr(error, "name", "sitecustomize") != "sitecustomize":
        raise
    sys.modules["sitecustomize"] = _this
