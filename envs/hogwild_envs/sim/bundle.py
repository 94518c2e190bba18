"""Dataclasses of arrays that kernels receive as one pointer.

numba unpacks a tuple of arrays on every call and counts references to each, which costs more than a
simulator step. A bundle is a table of addresses and shapes that is filled in once. Its Python object
owns the memory, so keep that alive while a kernel can reach it, and never return its arrays from one.
"""

import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from llvmlite import ir
from numba import typeof, types
from numba.core.dispatcher import Dispatcher
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, lower_getattr_generic, models, register_model, unbox
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype
from numpy.typing import NDArray

from hogwild_envs.jit import kernel, kernel_key
from hogwild_envs.sim.linking import Linked

# A kernel that allocates nothing, and so needs no reference counts.
lean_kernel = kernel(_nrt=False)

Flags = Annotated[NDArray[np.bool_], types.boolean[::1]]
Indices = Annotated[NDArray[np.uint32], types.uint32[::1]]
IndexRows = Annotated[NDArray[np.uint32], types.uint32[:, ::1]]
Ints = Annotated[NDArray[np.int64], types.int64[::1]]
IntRows = Annotated[NDArray[np.int32], types.int32[:, ::1]]
Singles = Annotated[NDArray[np.float32], types.float32[::1]]
SingleRows = Annotated[NDArray[np.float32], types.float32[:, ::1]]
Doubles = Annotated[NDArray[np.float64], types.float64[::1]]
DoubleRows = Annotated[NDArray[np.float64], types.float64[:, ::1]]

_WORD = ir.IntType(64)
_WORDS_PER_FIELD = 4  # a value or an address, then up to three dimensions
_SOURCE = Path(__file__).read_bytes()
_kernels_by_key: dict[str, Dispatcher] = {}


@dataclass(frozen=True, eq=False)
class Bundle:
    """Subclass as a frozen dataclass. Fields are int, float, the array aliases, bundles, tables or Any.

    A field declared as Any takes its type from its value, which may also be None, a tuple or a kernel. So
    numba compiles what takes the bundle once for each such kernel, and calls it directly.
    """

    def __post_init__(self) -> None:
        numba_type = _numba_type(type(self))
        if None in numba_type.fields.values():
            fields = {
                name: _type_of(vars(self)[name]) if kind is None else kind
                for name, kind in numba_type.fields.items()
            }
            numba_type = _BundleType(type(self).__name__, fields)
        for name, kind in numba_type.fields.items():
            if isinstance(kind, types.Array):
                vars(self)[name] = np.ascontiguousarray(vars(self)[name], _dtype(kind.dtype))
        words = _Words(list(numba_type.fields.values()), [vars(self)[name] for name in numba_type.fields])
        vars(self).update(_numba_type_=numba_type, _words=words, _address=words.address, _nbytes=words.nbytes)

    @property
    def address(self) -> int:
        return vars(self)["_address"]

    @property
    def nbytes(self) -> int:
        return vars(self)["_nbytes"]

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy has to find its own addresses.
        return type(self), tuple(getattr(self, name) for name in _numba_type(type(self)).fields)


class _Words:
    """The table that stands for some values. A tuple among them gets a table of its own."""

    def __init__(self, kinds: Sequence[Any], values: Sequence[Any]) -> None:
        self._words = words = np.zeros((len(kinds), _WORDS_PER_FIELD), np.int64)
        self.address, self.nbytes, self._owned = words.ctypes.data, words.nbytes, []
        for row, (kind, value) in enumerate(zip(kinds, values, strict=True)):
            if isinstance(kind, types.Number):
                words.view(_dtype(kind))[row, 0] = value
            elif isinstance(kind, types.Array):
                words[row, : 1 + kind.ndim] = value.ctypes.data, *value.shape
                self.nbytes += value.nbytes
            elif not isinstance(kind, _KernelType | types.NoneType):
                table = _Words(list(kind), value) if isinstance(kind, types.BaseTuple) else value
                words[row, 0] = table.address
                self.nbytes += table.nbytes
                self._owned.append(table)


B = TypeVar("B", bound=Bundle)


class BundleTable(Generic[B]):
    """A fixed number of places for bundles. Kernels index it, and must not read an empty place."""

    def __init__(self, size: int) -> None:
        self._items: list[B | None] = [None] * size
        self._addresses = np.zeros(size, np.int64)
        self.address = self._addresses.ctypes.data
        self.nbytes = self._addresses.nbytes

    def __getitem__(self, place: int) -> B:
        item = self._items[place]
        if item is None:
            raise IndexError(f"place {place} is empty")
        return item

    def __setitem__(self, place: int, item: B | None) -> None:
        self._items[place] = item
        self._addresses[place] = 0 if item is None else item.address

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (len(self._items),), None, None, enumerate(self._items)


class _BundleType(types.Type):
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        # Cached kernels are found by their signature, so the name changes with the layout and this file.
        layout = repr({name: str(kind) for name, kind in fields.items()}).encode() + _SOURCE
        super().__init__(f"{name}_{hashlib.sha256(layout).hexdigest()[:8]}")


class _KernelType(types.Type):
    """Named by a kernel's key. numba's own type is named by an address, which no cache could find again."""


def _type_of(value: Any) -> Any:
    if isinstance(value, Dispatcher):
        _kernels_by_key[kernel_key(value)] = value
        return _KernelType(kernel_key(value))
    if value is None or isinstance(value, Bundle | Linked):
        return typeof(value)
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([_type_of(item) for item in value])
    if isinstance(value, np.ndarray) and value.ndim in (1, 2, 3) and value.flags.c_contiguous:
        return typeof(value)
    if isinstance(value, Real):
        return types.int64 if isinstance(value, Integral) else types.float64
    raise TypeError(
        f"Kernels cannot be given {value!r:.60}; use numbers, contiguous arrays of one to three dimensions, "
        "bundles, and tuples of those."
    )


def _find_numba_type(hint: Any) -> Any:
    if hint is Any:
        return None
    if hint in (int, float):
        return types.int64 if hint is int else types.float64
    if get_origin(hint) is Annotated:
        return get_args(hint)[1]
    if get_origin(hint) is BundleTable:
        return types.CPointer(_numba_type(get_args(hint)[0]))
    hints = get_type_hints(hint, include_extras=True)
    return _BundleType(hint.__name__, {name: _numba_type(field) for name, field in hints.items()})


_numba_type: Callable[[Any], Any] = functools.cache(_find_numba_type)
_dtype: Callable[[Any], Any] = functools.cache(as_dtype)


@register_model(_BundleType)
class _BundleModel(models.PrimitiveModel):
    def __init__(self, manager: Any, bundle_type: Any) -> None:
        super().__init__(manager, bundle_type, _WORD.as_pointer())


@infer_getattr
class _BundleFields(AttributeTemplate):
    key = _BundleType

    def generic_resolve(self, bundle_type: Any, name: str) -> Any:
        kind = bundle_type.fields.get(name)
        return typeof(_kernels_by_key[kind.name]) if isinstance(kind, _KernelType) else kind


@unbox(_BundleType)
def _unbox_bundle(bundle_type: Any, bundle: Any, c: Any) -> Any:
    number = c.pyapi.object_getattr_string(bundle, "_address")
    address = c.pyapi.long_as_longlong(number)
    c.pyapi.decref(number)
    return NativeValue(c.builder.inttoptr(address, _WORD.as_pointer()))


@lower_getattr_generic(_BundleType)
def _read_field(context: Any, builder: Any, bundle_type: Any, words: Any, name: str) -> Any:
    return _read(context, builder, words, list(bundle_type.fields).index(name), bundle_type.fields[name])


def _read(context: Any, builder: Any, words: Any, row: int, kind: Any) -> Any:
    def word(offset: int) -> Any:
        value = builder.load(builder.gep(words, [_WORD(_WORDS_PER_FIELD * row + offset)]))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # lets it leave loops
        return value

    if isinstance(kind, _KernelType | types.NoneType):
        return context.get_dummy_value()  # its type says all
    if isinstance(kind, types.BaseTuple):
        table = builder.inttoptr(word(0), _WORD.as_pointer())
        items = [_read(context, builder, table, index, item) for index, item in enumerate(kind)]
        return context.make_tuple(builder, kind, items)
    if isinstance(kind, types.Number):
        return builder.bitcast(word(0), context.get_value_type(kind))
    if not isinstance(kind, types.Array):
        return builder.inttoptr(word(0), context.get_value_type(kind))
    array = context.make_array(kind)(context, builder)
    shape = [word(1 + axis) for axis in range(kind.ndim)]
    itemsize = _WORD(as_dtype(kind.dtype).itemsize)
    strides = [itemsize]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(length, strides[0]))
    data = builder.inttoptr(word(0), array.data.type)
    populate_array(array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None)
    return array._getvalue()
