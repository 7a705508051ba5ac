"""Whether a file of code may be run: only if nobody but this user and root can have written it."""

import os
import stat
from pathlib import Path


def check_trusted(path: Path) -> None:
    """Raise `PermissionError` unless a file, and every folder and link on the way to it, is safe from other users.

    Each step is checked before the next, which nobody else can then change. The first that is absent raises
    `FileNotFoundError`. A folder above the file's own may be open to all if it is sticky, as /tmp is, since nobody can
    then move what is not theirs. Windows has no such modes, and there the folder is taken to be private.
    """
    if not hasattr(os, "geteuid"):
        return
    path = path.absolute()
    for place in [*reversed(path.parents), path]:
        status = place.lstat()
        if status.st_uid not in (0, os.geteuid()):
            raise PermissionError(f"{place} belongs to another user, who could put code there")
        if stat.S_ISLNK(status.st_mode):
            place.stat()  # raises for a loop of links
            check_trusted(place.parent / place.readlink() / path.relative_to(place))
            return
        may_be_shared = status.st_mode & stat.S_ISVTX and place not in (path, path.parent)
        if _is_open_to_others(status) and not may_be_shared:
            raise PermissionError(
                f"other users can write to {place}, and could put code there; run chmod go-w on it"
            )


def _is_open_to_others(status: os.stat_result) -> bool:
    if status.st_mode & stat.S_IWOTH:
        return True
    return bool(status.st_mode & stat.S_IWGRP) and not _is_own_group(status.st_gid)


def _is_own_group(group_id: int) -> bool:
    """Whether this is the user's private group, as many systems give each user. Root's is shared in some containers."""
    import grp
    import pwd

    try:
        group = grp.getgrgid(group_id)
        user = pwd.getpwuid(os.geteuid())
    except KeyError:
        return False
    return group_id != 0 and group.gr_name == user.pw_name and set(group.gr_mem) <= {user.pw_name}
