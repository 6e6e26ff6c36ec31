"""Request ids that carry their own time, user and arm, so feedback needs no stored ranking.

An id is a tag that signs the ticket, then the ticket masked by a hash of that tag. Without the
secret it can be neither made nor read, so logs may hold it.
"""

import hmac
import random
import re
import struct
from hashlib import blake2b, sha256

from choicerank.service.experiments.events.records import NOBODY, Ticket
from choicerank.service.experiments.live.assignment import Placement
from choicerank.service.scoring.errors import InputError

_LAYOUT = struct.Struct("<d8sIHB4s")  # time, user, experiment, stage, arm, random bytes
_TAG_BYTES = 13
_REQUEST_ID = re.compile(f"[0-9a-f]{{{2 * (_TAG_BYTES + _LAYOUT.size)}}}")


class Signer:
    def __init__(self, secret: bytes) -> None:
        self._user = blake2b(key=secret, person=b"user", digest_size=len(NOBODY))
        self._tag = blake2b(key=secret, person=b"tag", digest_size=_TAG_BYTES)
        self._mask = blake2b(key=secret, person=b"mask", digest_size=_LAYOUT.size)
        self._random = random.Random()

    @classmethod
    def of_password(cls, secret: str) -> "Signer":
        return cls(sha256(secret.encode()).digest())

    def hash_user(self, user_id: bytes | None) -> bytes:
        return _digest(self._user, user_id) if user_id else NOBODY

    def sign(self, ticket: Ticket) -> str:
        plain = _LAYOUT.pack(ticket.at, ticket.user, *ticket.placement, self._random.randbytes(4))
        tag = _digest(self._tag, plain)
        return (tag + self._masked(plain, tag)).hex()

    def read(self, request_id: str) -> Ticket:
        if _REQUEST_ID.fullmatch(request_id):
            whole = bytes.fromhex(request_id)
            tag = whole[:_TAG_BYTES]
            plain = self._masked(whole[_TAG_BYTES:], tag)
            if hmac.compare_digest(tag, _digest(self._tag, plain)):
                at, user, *placement, _ = _LAYOUT.unpack(plain)
                return Ticket(at, user, Placement(*placement))
        raise InputError("not the id of a ranking that this event log knows of", "request_id")

    def _masked(self, content: bytes, tag: bytes) -> bytes:
        mask = int.from_bytes(_digest(self._mask, tag))
        return (int.from_bytes(content) ^ mask).to_bytes(_LAYOUT.size)


def _digest(keyed: blake2b, content: bytes) -> bytes:
    hasher = keyed.copy()
    hasher.update(content)
    return hasher.digest()
