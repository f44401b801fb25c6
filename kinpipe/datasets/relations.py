"""The codes of kinship relations, and a parser for their common spellings."""

import re
from collections.abc import Iterable
from typing import NamedTuple

RELATIONS = ("F-S", "F-D", "M-S", "M-D", "B-B", "S-B", "S-S")
GRANDPARENT_RELATIONS = ("GF-GS", "GF-GD", "GM-GS", "GM-GD")  # Scored for photos only.
KIN = "kin"  # A kin pair of unspecified relation.
SAME_FAMILY = "same family"  # Either kin or spouses, so used for training and never for testing.
OTHER = "other"  # Joins two subjects into one family, and is not scored.


class Role(NamedTuple):
    """One subject's side of a relation."""

    kind: str  # "parent", "child", "sibling", "grandparent", "grandchild" or OTHER.
    sex: str | None  # "m", "f", or None if unspecified.


_WORDS_BY_ROLE = {
    Role("parent", "m"): "father dad",
    Role("parent", "f"): "mother mum mom",
    Role("parent", None): "parent",
    Role("child", "m"): "son",
    Role("child", "f"): "daughter dau",
    Role("child", None): "child",
    Role("sibling", "m"): "brother",
    Role("sibling", "f"): "sister",
    Role("sibling", None): "sibling sib twin",
    Role("grandparent", "m"): "grandfather gf",
    Role("grandparent", "f"): "grandmother gm",
    Role("grandparent", None): "grandparent",
    Role("grandchild", "m"): "grandson gs",
    Role("grandchild", "f"): "granddaughter gd",
    Role("grandchild", None): "grandchild",
    Role(OTHER, "m"): "uncle nephew husband",
    Role(OTHER, "f"): "aunt niece wife",
    Role(OTHER, None): "cousin spouse partner other",
}
_ROLES_BY_WORD = {word: role for role, words in _WORDS_BY_ROLE.items() for word in words.split()}
_WORDS_BY_INITIAL = {"f": "father", "m": "mother", "d": "daughter", "b": "brother"}  # "s" depends on the other role.
_RELATIONS_BY_WORDS = {
    ("father", "son"): "F-S",
    ("father", "daughter"): "F-D",
    ("mother", "son"): "M-S",
    ("mother", "daughter"): "M-D",
    ("brother", "brother"): "B-B",
    ("sister", "brother"): "S-B",
    ("sister", "sister"): "S-S",
    **{tuple(relation.lower().split("-")): relation for relation in GRANDPARENT_RELATIONS},
}
_RELATIONS_BY_ROLES = {(_ROLES_BY_WORD[a], _ROLES_BY_WORD[b]): code for (a, b), code in _RELATIONS_BY_WORDS.items()}
_GRANDPARENT_KINDS = {"grandparent", "grandchild"}
_RFIW_RELATIONS = {"sibs": "S-B", "fms": "FM-S", "fmd": "FM-D"}


def sort_relations(relations: Iterable[str]) -> list[str]:
    """Return `relations` in the order of the literature, with unrecognised ones last."""
    return sorted(relations, key=lambda name: (*RELATIONS, *GRANDPARENT_RELATIONS, name).index(name))


def _split_compound(word: str) -> list[str]:
    """Return the two role words in a `word` such as "fs", "fatherson" or "sisters"."""
    if len(word) == 2:
        return list(word)
    splits = ([word[:index], word[index:]] for index in range(1, len(word)))
    return next((words for words in splits if set(words) <= _ROLES_BY_WORD.keys()), [word.removesuffix("s")] * 2)


def parse_roles(text: str) -> tuple[Role, Role] | None:
    """Return the roles of the first and second subject, or None if `text` is not a recognised relation."""
    text = re.sub(r"\b(grand|half|great|step)[\W_]+", r"\1", text.casefold())
    words = [word for word in re.findall(r"[^\W\d_]+", text) if word not in ("and", "to")]
    if len(words) == 1:
        words = _split_compound(words[0])
    if len(words) != 2:
        return None
    has_parent = bool({"f", "m", "father", "mother"} & set(words))
    words = [{**_WORDS_BY_INITIAL, "s": "son" if has_parent else "sister"}.get(word, word) for word in words]
    stems = [re.sub("^(half|great|step)+", "", word) for word in words]
    if not set(stems) <= _ROLES_BY_WORD.keys():
        return None
    role_a, role_b = (_ROLES_BY_WORD[stem] for stem in stems)
    kinds = {role_a.kind, role_b.kind}
    if stems == words and kinds in ({"parent", "child"}, {"sibling"}, _GRANDPARENT_KINDS):
        return role_a, role_b
    if stems != words or kinds & {OTHER, *_GRANDPARENT_KINDS} or {*stems} == {"father", "mother"}:
        return Role(OTHER, role_a.sex), Role(OTHER, role_b.sex)
    return None


def find_relation(role_a: Role, role_b: Role) -> tuple[str, bool] | None:
    """Return the relation's code and whether the code names `role_b` first, or None if a sex is unspecified."""
    if role_a.kind == OTHER:
        return OTHER, False
    if (role_a, role_b) in _RELATIONS_BY_ROLES:
        return _RELATIONS_BY_ROLES[role_a, role_b], False
    return (_RELATIONS_BY_ROLES[role_b, role_a], True) if (role_b, role_a) in _RELATIONS_BY_ROLES else None


def normalize_relation(text: str) -> str:
    """Return the code of the relation `text` from a pair list, or `text` itself if it has none."""
    roles = parse_roles(text)
    match = roles and find_relation(*roles)
    return _RFIW_RELATIONS.get(text.casefold()) or (match[0] if match and match[0] != OTHER else text)
