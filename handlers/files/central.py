"""The older, central `bot-review-config.yaml`, turned into our `rules`."""

from typing import Annotated, Any

from pydantic import Field

from handlers.facts import MergeMethod
from handlers.files.document import Node
from handlers.files.kinds import ORGANISATION, REPO_NAME
from handlers.files.lenient import Reader, Reading, text_of
from handlers.files.strict import AnyCase, Settings, as_boolean, validate
from handlers.rules import Operators, Rules

_COUNTS = ("lgtm_need_nums", "approve_need_nums")
_GROUP_KEYS = ("repos", *_COUNTS, "branch_configs")
_BRANCH_KEYS = ("branch", "is_default", "merge_method", "labels")
_LABEL_KEYS = ("label", "person")
TESTS_LABEL = "ci-pipeline-passed"


class _Label(Settings):
    label: str = Field(min_length=1)
    person: Operators = frozenset()


class _Entry(Settings):
    merge_method: Annotated[MergeMethod, AnyCase] = Rules.model_fields["default_merge_method"].default
    labels: tuple[_Label, ...]


def read_central(path: str, content: bytes) -> Reading[dict[str, dict[str, Any]]]:
    """The rules by repository, or by `Org/*`. Repositories of one group share one object."""
    reader = _CentralReader(path, limiting=("configs", *_GROUP_KEYS, *_BRANCH_KEYS, *_LABEL_KEYS))
    return reader.read(lambda: reader.repos(reader.document(content)))


class _CentralReader(Reader):
    def repos(self, root: Node) -> dict[str, dict[str, Any]]:
        top = self.fields(root, self.path, ("configs",))
        if "configs" not in top:
            self.fail(root.line, "missing_key", key="configs")
        repos: dict[str, dict[str, Any]] = {}
        seen = set()
        for row in self.rows(top, "configs"):
            group = self.fields(row, "configs", _GROUP_KEYS)
            rules = self._rules(group)
            for written, line in self.required_texts(group, "repos", row.line):
                name = written.strip("/") if "/" in written.strip("/") else f"{written.strip('/')}/*"
                if not (REPO_NAME.fullmatch(name) or ORGANISATION.fullmatch(name)):
                    self.fail(line, "bad_repo_name", name=written)
                elif name.lower() in seen:
                    self.warn(line, "repo_again", repo=name)
                else:
                    seen.add(name.lower())
                    repos[name] = rules
        return repos

    def _rules(self, group: dict[str, Node]) -> dict[str, Any]:
        counts = validate(Rules, self.path, Node({key: group[key] for key in _COUNTS if key in group}, 1))
        sections: dict[str, dict[str, Any]] = {}
        for row in self.rows(group, "branch_configs"):
            fields = self.fields(row, "branch_configs", _BRANCH_KEYS)
            branch, is_default = text_of(fields.get("branch")), as_boolean(text_of(fields.get("is_default")))
            if bool(branch) == bool(is_default) or branch in sections:
                self.fail(row.line, "branch_or_default")
            sections[branch] = self._section(fields, row.line)
        general = sections.pop("", None) or self._section({}, 1)
        differences = {
            branch: {key: value for key, value in section.items() if value != general[key]}
            for branch, section in sections.items()
        }
        branches = {branch: section for branch, section in differences.items() if section}
        return (
            counts.model_dump(include=counts.model_fields_set) | general | ({"branches": branches} if branches else {})
        )

    def _section(self, fields: dict[str, Node], line: int) -> dict[str, Any]:
        """Every key is given, since there a named branch replaces the default entry and here it inherits from it."""
        labels = [Node(self.fields(row, "labels", _LABEL_KEYS), row.line) for row in self.rows(fields, "labels")]
        method = fields.get("merge_method", Node(None, line))
        entry = validate(_Entry, self.path, Node({"merge_method": method, "labels": Node(labels, line)}, line))
        return {
            "default_merge_method": entry.merge_method,
            # Where no test had to pass, none must now.
            "tests": any(rule.label == TESTS_LABEL for rule in entry.labels),
            "require_labels": [
                {"label": rule.label} | ({"operator": ",".join(sorted(rule.person))} if rule.person else {})
                for rule in entry.labels
            ],
        }
