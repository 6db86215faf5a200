"""The built-in operators. They are defined exactly as a user's are."""

from toprope.ops import primitives as primitives
from toprope.ops.adam import adam_apply_one_with_decay_assign as adam_apply_one_with_decay_assign
from toprope.ops.arithmetic import add as add
from toprope.ops.arithmetic import mul as mul
