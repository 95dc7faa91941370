"""Lightning needs two classes of torchmetrics, whose package imports torchvision, transformers and SciPy's filters."""

import logging
import sys
from importlib import import_module, metadata, util
from typing import Any

_PACKAGE = "torchmetrics"


def defer_torchmetrics() -> None:
    """Import those two now, and the rest of the package only if something asks for it.

    This leans on the package's PRIVATE LAYOUT. Under another, nothing is kept, and it is imported whole as usual.
    """
    spec = None if _PACKAGE in sys.modules else util.find_spec(_PACKAGE)
    if spec is None or spec.loader is None:
        return
    loader, package = spec.loader, util.module_from_spec(spec)

    def from_the_rest(name: str) -> Any:
        del vars(package)["__getattr__"]
        loader.exec_module(package)
        return getattr(package, name)

    sys.modules[_PACKAGE] = package
    vars(package).update(__version__=metadata.version(_PACKAGE), _logger=logging.getLogger(_PACKAGE))
    try:
        import_module("torchmetrics.utilities")  # it and `metric` import each other, which works only in this order
        vars(package).update(
            Metric=import_module("torchmetrics.metric").Metric,
            MetricCollection=import_module("torchmetrics.collections").MetricCollection,
            __getattr__=from_the_rest,
        )
    except ImportError:
        for name in [name for name in sys.modules if name.partition(".")[0] == _PACKAGE]:
            del sys.modules[name]
