"""The built-in operators. They are defined exactly as a user's are."""

from toprope.ops.adam import adam_apply_one_with_decay_assign as adam_apply_one_with_decay_assign
