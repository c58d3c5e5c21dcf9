"""Multiple imputation for complex surveys."""

from importlib.metadata import version

import lazy_loader

# The names are listed in __init__.pyi, and load on first use: importing statsmodels takes over a
# second, and brings in polars wherever that is installed.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = version("svymi")
