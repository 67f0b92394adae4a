"""What a user other than the agent may do with an open file, by its mode and its POSIX ACL."""

import errno
import os
import stat
import struct
from typing import TypeAlias

READ, WRITE, ENTER = 4, 2, 1

# The attribute and its layout are those of linux/posix_acl_xattr.h.
_ATTRIBUTE, _HEADER, _ENTRY = "system.posix_acl_access", struct.pack("<I", 2), struct.Struct("<HHI")
_NO_ID, _USER, _GROUP = 0xFFFFFFFF, 0x02, 0x08
_OWNER, _OWNING_GROUP, _MASK, _OTHERS = ((tag, _NO_ID) for tag in (0x01, 0x04, 0x10, 0x20))

# Rights by tag and ID.
_Acl: TypeAlias = dict[tuple[int, int], int]


def may(file: int, user: int, right: int) -> bool:
    """Whether `user` has `right`. The user's only group is taken to have the user's number."""
    acl, found = _acl_of(file), os.fstat(file)
    if found.st_uid == user:
        return bool(acl[_OWNER] & right)
    groups = [(_GROUP, user), *[_OWNING_GROUP] * (found.st_gid == user)]
    entries = [(_USER, user)] if (_USER, user) in acl else [e for e in groups if e in acl]
    if not entries:
        return bool(acl[_OTHERS] & right)
    return any(acl[each] & acl.get(_MASK, right) & right for each in entries)


def let_write(directory: int, group: int) -> None:
    """Give `group` all rights to the directory itself. Nobody else gains or loses any.

    Where the file system has no ACLs, `group` takes the place of the directory's group.
    """
    acl, everything = _acl_of(directory), READ | WRITE | ENTER
    # The mask is about to widen, so the entries that it held back are cut to it.
    mask = acl.get(_MASK, everything)
    acl = {e: rights if e in (_OWNER, _OTHERS) else rights & mask for e, rights in acl.items()}
    acl |= {(_GROUP, group): everything, _MASK: everything}
    entries = (_ENTRY.pack(tag, rights, id) for (tag, id), rights in sorted(acl.items()))
    try:
        os.setxattr(directory, _ATTRIBUTE, _HEADER + b"".join(entries))
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        os.chown(directory, -1, group)
        os.chmod(directory, stat.S_IMODE(os.fstat(directory).st_mode) | stat.S_IRWXG)


def _acl_of(file: int) -> _Acl:
    try:
        packed = os.getxattr(file, _ATTRIBUTE)[len(_HEADER) :]
    except OSError as error:
        if error.errno not in (errno.ENODATA, errno.ENOTSUP):
            raise
        mode = os.fstat(file).st_mode
        return {_OWNER: mode >> 6 & 7, _OWNING_GROUP: mode >> 3 & 7, _OTHERS: mode & 7}
    return {(tag, id): rights for tag, rights, id in _ENTRY.iter_unpack(packed)}
