from expgrid.api import Results, ResultsWarning, load
from expgrid.bundle import bundled

__all__ = ["Results", "ResultsWarning", "bundled", "load"]
