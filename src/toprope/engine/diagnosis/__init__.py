"""Puts the faults that native checks raise into words. Each is described once, while the core's state is at hand."""

from toprope.engine.diagnosis import arguments  # noqa: F401  (importing it registers its wordings)
from toprope.engine.diagnosis.buffers import implied_faults
from toprope.engine.diagnosis.case import describe
from toprope.engine.diagnosis.memory import undefined_origin
from toprope.engine.diagnosis.ordering import missing_order, race_severity, stuck_blocks

__all__ = ["describe", "implied_faults", "missing_order", "race_severity", "stuck_blocks", "undefined_origin"]
