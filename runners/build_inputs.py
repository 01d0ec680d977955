"""The inputs of a build that `build.inputs` does not declare: files that it was seen to read, and files like them."""

import posixpath
from collections.abc import Collection, Iterable, Mapping

from runners.footprints.reach import is_native_file
from runners.planning import digest
from runners.protocol import Wire


def _get_file_group(path: str) -> tuple[str, str]:
    """Return a key that `path` shares with the files that one wildcard of a build would plausibly match."""
    if is_native_file(path):
        return "", "native"
    suffix = posixpath.splitext(path)[1]
    top_level_directory = path.partition("/")[0] if "/" in path else ""
    return posixpath.dirname(path) if suffix == ".py" else top_level_directory, suffix


def find_similar_paths(read_paths: Iterable[str], paths: Iterable[str]) -> list[str]:
    """Return those of `paths` that are in a group with one of `read_paths`. Adding one may change the build."""
    groups = set(map(_get_file_group, read_paths))
    return sorted(path for path in paths if _get_file_group(path) in groups)


class ObservedInputs(Wire):
    """What the builds of one target branch have read. Ignored paths are left out."""

    blobs: dict[str, str]
    """For each path, its content in the first observed build; empty for a path that only a later build read."""
    similar_digest: str
    """Of the similar paths in the first observed build's tree."""

    @classmethod
    def from_build(cls, read_paths: Collection[str], tree: Mapping[str, str]) -> ObservedInputs:
        blobs = {path: tree[path] for path in read_paths if path in tree}
        return cls(blobs=blobs, similar_digest=digest(find_similar_paths(blobs, tree)))

    def add_paths(self, read_paths: Iterable[str]) -> ObservedInputs:
        return self.model_copy(update={"blobs": dict.fromkeys(read_paths, "") | self.blobs})

    def list_differences(self, tree: Mapping[str, str], declared: Collection[str]) -> list[object]:
        """Return how `tree` differs from the first observed build's, beyond the `declared` inputs.

        It is empty for that tree, so that observing a build does not change its own cache key.
        """
        changed = (path for path, blob in self.blobs.items() if path not in declared and tree.get(path, "") != blob)
        similar_digest = digest(find_similar_paths(self.blobs, tree))
        differences: list[object] = [(path, tree.get(path)) for path in sorted(changed)]
        return differences if similar_digest == self.similar_digest else [*differences, similar_digest]
