"""Python imports this as it starts. It must parse in every release, Python 2 included."""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))
if hasattr(sys, "addaudithook") and "EXPGRID_TRACE" in os.environ:
    __import__("_expgrid_hook.start", fromlist=["start"]).start()

# Make way for the sitecustomize that this one hides.
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _folder]
# This entry stands where PYTHONPATH was empty. Joined to others, it meant the working folder.
_entries = [own for own in os.environ.get("PYTHONPATH", "").split(":") if own != _folder]
if _folder + "/." in _entries and len(_entries) > 1 and not sys.flags.ignore_environment:
    sys.path.insert(_entries.index(_folder + "/."), os.getcwd())
_this = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as error:
    if getattr(error, "name", "sitecustomize") != "sitecustomize":
        raise
    sys.modules["sitecustomize"] = _this
