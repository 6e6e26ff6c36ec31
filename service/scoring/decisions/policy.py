"""A site's rules for a page."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.requests.parsing import decoded

Field = Annotated[str, Meta(pattern=r'^[^"\\\x00-\x1f]{1,200}$')]
Count = Annotated[int, Meta(ge=1, le=1_000_000)]


class Policy(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Rules for the page. The fields that they name need not be features."""

    maximize: Annotated[
        Field | None, Meta(description="Order the page for the highest expected total of this.")
    ] = None
    pin: Annotated[
        dict[str, Count], Meta(max_length=100, description="The rank that each of these ids gets.")
    ] = {}
    max_per: Annotated[
        dict[Field, Count],
        Meta(max_length=8, description="The most offers that share a value in each ten places."),
    ] = {}

    @property
    def fields(self) -> tuple[str, ...]:
        return (*self.max_per, self.maximize) if self.maximize else tuple(self.max_per)

    def check(self) -> None:
        """What can be told without a search."""
        holders: dict[int, str] = {}
        for id_, rank in self.pin.items():
            if holders.setdefault(rank, id_) != id_:
                cause = f"{holders[rank][:80]} and {id_[:80]} are both pinned to rank {rank}"
                raise InputError(cause, "policy.pin")


class _Carrier(Struct):
    policy: Policy | str | None = None


_decode = msgspec.json.Decoder(_Carrier).decode


def policy_in(body: bytes) -> Policy | str | None:
    """A request's own. It is read first, since it says which other fields to read."""
    # Without its closing quote, which is everywhere in JSON, the search is many times quicker.
    policy: Policy | str | None = decoded(_decode, body).policy if b'"policy' in body else None
    return policy
