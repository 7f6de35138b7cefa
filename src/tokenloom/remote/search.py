"""Folders and globs in a store, with the meaning that they have on a disk.

fsspec's own `find` and `glob` may pass over a folder that fails to list, which would lose its files in silence.
"""

import glob
from collections.abc import Callable
from fnmatch import fnmatchcase

from tokenloom.remote.path import CONNECTIONS, Remote, Status
from tokenloom.threads import ordered_map

Found = dict[Remote, Status]
# Picks, from the names in one folder, those to take.
Choose = Callable[[list[str]], list[str]]


def _unhidden(names: list[str]) -> list[str]:
    return [name for name in names if not name.startswith(".")]


def _children(folders: Found, choose: Choose) -> Found:
    parents = [path for path, status in folders.items() if status.is_dir]
    listings = zip(parents, ordered_map(Remote.listing, parents, CONNECTIONS), strict=True)
    return {parent / name: listing[name] for parent, listing in listings for name in choose(list(listing))}


def descendants(folders: Found, choose: Choose = _unhidden) -> Found:
    """Files and folders at any depth, each folder's in name order."""
    found: Found = {}
    while folders := _children(folders, choose):
        found |= folders
    return dict(sorted(found.items(), key=lambda item: item[0].address.split("/")))


def matches(pattern: Remote) -> Found:
    """The file or folder of that very name, or else those that it matches as a glob, sorted."""
    try:
        return {pattern: pattern.stat()}
    except FileNotFoundError:
        root, parts = pattern, list[str]()
    while glob.has_magic(root.address) and root != root.parent:
        root, parts = root.parent, [root.name, *parts]
    found = {root: Status(0, 0, "", True)} if parts else {}
    for number, part in enumerate(parts, 1):
        if part == "**":
            found |= descendants(found)
            found = {path: status for path, status in found.items() if status.is_dir or number == len(parts)}
        else:
            found = _children(found, _matching(part))
    return dict(sorted(found.items()))


def _matching(part: str) -> Choose:
    return lambda names: [name for name in (names if part[:1] == "." else _unhidden(names)) if fnmatchcase(name, part)]
