"""Growing arrays and hash tables."""

from toprope.engine.core.state import Machine, Map, Slot, Table
from toprope.native.language import address_of, array_at, call, calloc, fill_bytes, free, native, realloc, size_of

HASH_FACTOR = 0x2545F4914F6CDD1D


@native
def append(table: Table, item_size: int) -> int:
    """The address of a new last item. Out of memory, the table starts over and is marked."""
    if table.count == table.capacity:
        capacity = max(1024, 2 * table.capacity)
        data = realloc(table.data, capacity * item_size)
        if data:
            table.data, table.capacity = data, capacity
        else:
            table.count, table.overflowed = 0, 1
    table.count += 1
    return table.data + (table.count - 1) * item_size


@native
def _probe(table: Map, first: int, second: int) -> Slot:
    index = (first + second * HASH_FACTOR) * HASH_FACTOR >> 32
    while True:
        slot = table.slots[index & table.capacity - 1]
        if slot.value == 0 or (slot.first == first and slot.second == second):
            return slot
        index += 1


@native
def look_up(table: Map, first: int, second: int) -> int:
    """The value of a key, or 0."""
    return _probe(table, first, second).value if table.count else 0


@native
def _place(table: Map, first: int, second: int, value: int) -> None:
    slot = _probe(table, first, second)
    slot.first, slot.second, slot.value = first, second, value


@native
def insert(table: Map, first: int, second: int, value: int) -> None:
    """Add a new key, with a value other than 0."""
    if 2 * table.count >= table.capacity:
        old, old_capacity = table.slots, table.capacity
        table.capacity = max(256, 4 * old_capacity)
        table.slots = array_at(Slot, calloc(table.capacity, size_of(Slot)))
        for index in range(old_capacity):
            if old[index].value:
                _place(table, old[index].first, old[index].second, old[index].value)
        free(address_of(old))
    _place(table, first, second, value)
    table.count += 1


@native
def replace(table: Map, first: int, second: int, value: int) -> None:
    """Give a key that is there a new value."""
    _probe(table, first, second).value = value


@native
def clear(table: Map) -> None:
    free(address_of(table.slots))
    fill_bytes(address_of(table), 0, size_of(Map))


@native
def ask_once(m: Machine, request: int, first: int, second: int) -> int:
    """Python's answer to a request, remembered. 0 means that Python stopped the launch instead."""
    answer = look_up(m.memo, first, second << 3 | request)
    if answer == 0:
        answer = call(m.service, request, first, second)
        if answer:
            insert(m.memo, first, second << 3 | request, answer)
    return answer
