"""Pass a named tuple between kernels by reference.

numba passes a tuple as all the words of all its arrays. For our tuples that is some 180 words a call, which took a
third of a scan's time. A kernel that Python calls therefore wraps its tuples, and the kernels below it read only what
they use. An attribute is read from memory each time, so take an array into a local before looping over it.
"""

from typing import Any

from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class Reference(types.Type):
    """The numba type of a pointer to a named tuple on the caller's stack."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")


@register_model(Reference)
class _Pointer(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:  # type: ignore[override]
        return kind.target[kind.target.fields.index(name)]


@lower_getattr_generic(Reference)
def _read_field(_: Any, builder: Any, kind: Reference, pointer: Any, name: str) -> Any:
    return builder.load(cgutils.gep_inbounds(builder, pointer, 0, kind.target.fields.index(name)))


def _by_reference(_: Any, value: Any) -> Any:
    if isinstance(value, types.NoneType):
        return value(value), lambda context, builder, signature, arguments: arguments[0]
    return Reference(value)(value), lambda context, builder, signature, arguments: cgutils.alloca_once_value(
        builder, arguments[0]
    )


by_reference: Any = intrinsic(_by_reference)
