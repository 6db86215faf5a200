"""Structs, in which tiling data reaches a kernel."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

from toprope.asc.scalars import SCALAR_TYPES, Integer, bits_of
from toprope.dtypes import DType


class Field:
    """A scalar member. `name` is its name in C++, if that differs."""

    def __init__(self, dtype: DType, default: float = 0, name: str | None = None) -> None:
        self.dtype, self.default, self.name = dtype, default, name

    if TYPE_CHECKING:  # on an instance, the member is its value

        def __get__(self, instance: object, owner: type) -> Any: ...

        def __set__(self, instance: object, value: Any) -> None: ...

    def initial(self) -> Any:
        return self.default

    def for_kernel(self, value: Any) -> Any:
        scalar = SCALAR_TYPES[self.dtype].of(value)
        if isinstance(scalar, Integer) and scalar != value:
            raise OverflowError(f"{value} does not fit {self.dtype}")
        return scalar

    def key(self, value: Any) -> object:
        return bits_of(value, self.dtype)


class StructField(Field):
    """A member that is itself a struct."""

    def __init__(self, struct_type: type["Struct"], name: str | None = None) -> None:
        self.struct_type, self.name = struct_type, name

    def initial(self) -> "Struct":
        return self.struct_type()

    def for_kernel(self, value: "Struct") -> "Struct":
        return value.for_kernel()

    def key(self, value: "Struct") -> object:
        return value.key()


class Struct:
    """Subclass it with `Field`s. Each block of a kernel gets its own copy, whose members are run-time scalars."""

    fields: ClassVar[dict[str, Field]] = {}

    def __init_subclass__(cls) -> None:
        cls.fields = cls.fields | {name: field for name, field in vars(cls).items() if isinstance(field, Field)}

    def __init__(self, **values: Any) -> None:
        if unknown := values.keys() - self.fields.keys():
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)!r}; it has {', '.join(self.fields)}")
        vars(self).update({name: field.initial() for name, field in self.fields.items()} | values)

    def for_kernel(self) -> Self:
        copy = object.__new__(type(self))
        for name, field in self.fields.items():
            try:
                setattr(copy, name, field.for_kernel(getattr(self, name)))
            except OverflowError as error:
                raise OverflowError(f"{type(self).__name__}.{name}: {error}") from None
        return copy

    def key(self) -> object:
        return type(self), *(field.key(getattr(self, name)) for name, field in self.fields.items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Struct) and self.key() == other.key()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)}' for name in self.fields)})"
