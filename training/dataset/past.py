"""The bookings in a task's data, as the service remembers them."""

import hashlib
from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa

from choicerank.service.experiments.events.memory import Remembered
from choicerank.service.experiments.events.request_ids import Signer
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.requests.encoding import SECONDS_A_DAY
from choicerank.training.dataset.choices import load_choices
from choicerank.training.dataset.joining import plain_values
from choicerank.training.spec import Spec


def past_bookings(spec: Spec, signer: Signer) -> Iterator[Remembered]:
    if not spec.data.user:
        raise InputError("missing from the spec, so there is nobody to remember", "data.user")
    choices = load_choices(spec)
    assert choices.users and choices.times is not None
    rows = np.flatnonzero(choices.counts)
    owners = choices.offsets.searchsorted(rows, "right") - 1
    names = {each.name for each in spec.alternatives.features()} - {"time"}
    own = [each for each in choices.features if each.name in names and not each.is_id]
    columns = {each.name: plain_values(choices, each).take(rows) for each in own}
    offers = pa.table(columns | {"id": choices.alternative_ids[rows].astype(str)}).to_pylist()
    # Times that are no dates only give the order, before anything that the service will log.
    times = (
        choices.times * SECONDS_A_DAY if choices.is_dated else choices.times - choices.times.max()
    )
    for offer, at in zip(offers, owners.tolist(), strict=True):
        if (code := choices.users.codes[at]) >= 0:
            user = signer.hash_user(str(choices.users.values[code]).encode())
            key = f"{spec.task}/{user.hex()}/{choices.set_ids[at]}/{offer['id']}"
            fields = msgspec.json.encode({k: v for k, v in offer.items() if v is not None})
            id_ = hashlib.sha256(key.encode()).hexdigest()
            yield Remembered(id_, spec.task, user, float(times[at]), fields)
