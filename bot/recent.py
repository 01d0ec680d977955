"""A cache that forgets what has gone unused for longest."""

from collections import OrderedDict
from collections.abc import Hashable


class Recent[T]:
    def __init__(self, most_weight: int) -> None:
        self._room = most_weight
        self._kept: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()

    def get(self, name: Hashable) -> T | None:
        if name not in self._kept:
            return None
        self._kept.move_to_end(name)
        return self._kept[name][0]

    def drop(self, name: Hashable) -> None:
        self._room += self._kept.pop(name, (None, 0))[1]

    def put(self, name: Hashable, value: T, weight: int = 1) -> T:
        self.drop(name)
        self._kept[name], self._room = (value, weight), self._room - weight
        while self._room < 0:
            self._room += self._kept.popitem(last=False)[1][1]
        return value
