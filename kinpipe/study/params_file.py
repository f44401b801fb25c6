"""Upgrades a study's params.yaml by editing its text, so that the user's values, comments and layout stay."""

import hashlib
import json
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.nodes import CollectionNode, MappingNode, Node

_INDENT_WIDTH = 2
_INLINE_COMMENT = re.compile(r" +# .*")


class _Edit(NamedTuple):
    """Replaces the characters from `start` to `stop`."""

    start: int
    stop: int
    text: str


def _hash_comment(comment: str) -> str:
    return hashlib.sha256(comment.strip().encode()).hexdigest()[:8]


def hash_inline_comments(text: str) -> list[str]:
    """Return the hashes by which a later upgrade tells the comments in `text` from the user's."""
    return sorted(set(map(_hash_comment, _INLINE_COMMENT.findall(text))))


def _find_line_end(text: str, index: int) -> int:
    return text.index("\n", index)


def _find_node_end(node: Node) -> int:
    """Return the index after the last value in `node`. A block's own end mark includes the comments below it."""
    if node.value == "" and node.start_mark.index == node.end_mark.index:
        return 0  # An omitted value is marked at the next token, so its key decides.
    if not isinstance(node, CollectionNode) or node.flow_style:
        return node.end_mark.index
    last_nodes = node.value[-1] if isinstance(node, MappingNode) else node.value[-1:]
    return max(map(_find_node_end, last_nodes))  # The marks of an alias are those of its anchor.


def _find_inline_comment(text: str, key: Node) -> re.Match[str] | None:
    return _INLINE_COMMENT.search(text, key.end_mark.index, _find_line_end(text, key.end_mark.index))


class _Upgrade(NamedTuple):
    text: str
    template: str
    released_comments: Collection[str]

    def iter_edits(
        self, section: MappingNode, values: dict[str, Any], template_section: Node, defaults: dict[str, Any]
    ) -> Iterator[_Edit]:
        """Yield the edits of the mapping `section`, whose parsed form is `values`."""
        entries = {key.value: (key, value) for key, value in section.value}
        missing = []
        for template_key, template_value in template_section.value:
            name = template_key.value
            if name not in values:
                missing.append((template_key, template_value))
            elif name in entries:
                key, value = entries[name]
                yield from self._iter_comment_edits(key, template_key)
                if isinstance(value, MappingNode) and isinstance(template_value, MappingNode):
                    yield from self.iter_edits(value, values[name], template_value, defaults[name])
                elif isinstance(template_value, MappingNode) and not section.flow_style and value.value == "":
                    index = _find_line_end(self.text, key.end_mark.index)  # Every param of this section is missing.
                    column = key.start_mark.column + _INDENT_WIDTH
                    for child_key, child_value in template_value.value:
                        yield _Edit(index, index, self._copy_entry(child_key, child_value, column))
        for key, value in missing:
            if section.flow_style:
                index = self.text.index("{", section.start_mark.index) + 1
                yield _Edit(index, index, f"{json.dumps(key.value)}: {json.dumps(defaults[key.value])}, ")
            else:
                index = _find_line_end(self.text, _find_node_end(section))
                yield _Edit(index, index, self._copy_entry(key, value, section.value[0][0].start_mark.column))

    def _iter_comment_edits(self, key: Node, template_key: Node) -> Iterator[_Edit]:
        comment = _find_inline_comment(self.text, key)
        new_comment = _find_inline_comment(self.template, template_key)
        if comment and new_comment and _hash_comment(comment[0]) in self.released_comments:
            yield _Edit(*comment.span(), new_comment[0])

    def _copy_entry(self, template_key: Node, template_value: Node, column: int) -> str:
        """Return the template's lines for one entry, indented to `column`, each after a line break."""
        template_indent = template_key.start_mark.column
        start = template_key.start_mark.index - template_indent
        lines = self.template[start : _find_line_end(self.template, _find_node_end(template_value))].split("\n")
        separator = "" if column else "\n"  # A blank line precedes each top-level section.
        return separator + "".join("\n" + " " * column + line[template_indent:] for line in lines)


def upgrade_params_text(text: str, template: str, released_comments: Collection[str]) -> str:
    """Return `text` with the params of `template` that it lacks.

    An inline comment whose hash is in `released_comments` is replaced by the comment in `template`.
    """
    text = text.removesuffix("\n") + "\n"
    yaml = YAML(typ="safe", pure=True)
    if (values := yaml.load(text)) is None:
        return text + template  # An empty file, or comments alone.
    upgrade = _Upgrade(text, template, released_comments)
    edits = upgrade.iter_edits(yaml.compose(text), values, yaml.compose(template), yaml.load(template))
    for edit in reversed(sorted(edits, key=lambda edit: edit.start)):  # noqa: C413 (ties must be reversed too)
        text = text[: edit.start] + edit.text + text[edit.stop :]
    return text
