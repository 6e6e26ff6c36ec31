import numpy as np
import pytest
from scipy import stats

from choicerank.service.experiments.analysis import statistics
from choicerank.service.experiments.analysis.statistics import PURCHASE, VISIT, Tally
from choicerank.service.experiments.live.assignment import BUCKETS, next_stage

LOOKS = 20
WINDOW = 3.0


def binary(users, converted):
    return Tally(np.array(users), np.array(converted, float), np.array(converted, float))


def identical_arms(random, ramp):
    """Twenty days of users who come back, differ widely, and book some time after they search."""
    users = 1500
    arrives, bucket = random.uniform(0, LOOKS, users), random.random(users)
    user = np.repeat(np.arange(users), random.geometric(0.4, users))
    at = arrives[user] + random.exponential(2, len(user)) * (np.diff(user, prepend=-1) == 0)
    stage = np.digitize(at, [7, 14]) if ramp else np.zeros(len(at), int)
    visits = np.zeros(len(user), VISIT)
    visits["user"], visits["at"], visits["stage"] = user, at, stage
    visits["arm"] = bucket[user] < np.array([0.1, 0.5, 0.8] if ramp else [0.5])[stage]
    season = 0.3 + 1.7 * at / LOOKS if ramp else 1
    books = random.random(len(user)) < random.beta(0.6, 4, users)[user] * season
    purchases = np.zeros(books.sum(), PURCHASE)
    purchases["user"], purchases["stage"] = user[books], stage[books]
    purchases["at"] = at[books] + random.exponential(0.3, books.sum())
    purchases["value"] = random.lognormal(5, 1, books.sum())
    return visits[np.argsort(at)], purchases


def ever_names_a_winner(visits, purchases, *, stratified=True):
    for day in range(1, LOOKS + 1):
        so_far = visits[: np.searchsorted(visits["at"], day)]
        users = statistics.attribute(so_far, purchases[purchases["at"] < day], WINDOW)
        tally = statistics.tally(users.first, (users.bookings > 0).astype(float), (3, 2))
        if not stratified:
            tally = Tally(*(each.sum(0, keepdims=True) for each in tally))
        if statistics.winner(statistics.lifts(tally)) is not None:
            return True
    return False


@pytest.mark.parametrize("ramp", [False, True], ids=["steady", "ramp during a drift"])
def test_identical_arms_seldom_get_a_winner_however_often_one_looks(ramp):
    random = np.random.default_rng(1)
    winners = sum(ever_names_a_winner(*identical_arms(random, ramp)) for _ in range(1000))
    print(f"{winners} of 1,000 A/A experiments ever named a winner")
    assert winners <= 65


def test_that_drift_would_fool_an_analysis_without_stages():
    random = np.random.default_rng(1)
    trials = (identical_arms(random, ramp=True) for _ in range(50))
    assert sum(ever_names_a_winner(*trial, stratified=False) for trial in trials) > 10


def ramped_to_a_third_arm(random, appeal):
    """From 60/20/20 to 20/20/60 on the third day, with users who go on coming back for a week."""
    users, before = 6000, next_stage([60, 20, 20], 0)
    owners = np.array([before.owners(), next_stage([20, 20, 60], 0, before).owners()])
    user = np.repeat(np.arange(users), random.geometric(0.25, users))
    returns = np.diff(user, prepend=-1) == 0
    at = random.uniform(0, 4, users)[user] + random.uniform(0, 7, len(user)) * returns
    visits = np.zeros(len(user), VISIT)
    visits["user"], visits["at"], visits["stage"] = user, at, at > 3
    visits["arm"] = owners[visits["stage"], random.integers(BUCKETS, size=users)[user]]
    chance = random.beta(2, 10, users)[user] * np.array(appeal)[visits["arm"]]
    booked = visits[random.random(len(user)) < chance]
    purchases = np.zeros(len(booked), PURCHASE)
    purchases["user"], purchases["stage"] = booked["user"], booked["stage"]
    purchases["at"] = booked["at"] + random.exponential(0.3, len(booked))
    return visits[np.argsort(at)], purchases


@pytest.mark.parametrize("third", [0.3, 2], ids=["to a worse arm", "to a better arm"])
def test_a_ramp_to_a_third_arm_does_not_part_two_identical_ones(third):
    random, parted, estimates = np.random.default_rng(5), 0, []
    for _ in range(200):
        visits, purchases = ramped_to_a_third_arm(random, [1, 1, third])
        looks = []
        for day in range(1, 12):
            so_far = visits[: np.searchsorted(visits["at"], day)]
            users = statistics.attribute(so_far, purchases[purchases["at"] < day], 7)
            tally = statistics.tally(users.first, (users.bookings > 0).astype(float), (2, 3))
            looks.append(statistics.lifts(tally))
        parted += any(twin.low > 0 or statistics.is_worse(twin) for twin, _ in looks)
        twin, other = looks[-1]
        estimates.append(twin.estimate)
        assert other.low > 0 if third > 1 else statistics.is_worse(other)
    print(f"parted in {parted} of 200; the mean lift is {np.mean(estimates):+.1%}")
    assert parted <= 5
    assert abs(np.mean(estimates)) < 0.015


def growing_tallies(random, rates, users):
    converted = random.binomial(users // LOOKS, rates, (LOOKS, len(rates))).cumsum(0)
    for look, total in enumerate(converted, start=1):
        yield binary([[users // LOOKS * look] * len(rates)], [total])


def test_a_tenth_more_is_found_within_two_and_a_half_fixed_samples():
    base, better = 0.05, 0.055
    z = stats.norm.ppf(0.975) + stats.norm.ppf(0.8)
    fixed = z**2 * (base * (1 - base) + better * (1 - better)) / (better - base) ** 2
    random, found, missed_truth = np.random.default_rng(2), 0, 0
    for _ in range(1000):
        tallies = growing_tallies(random, [base, better], int(2.5 * fixed))
        looks = list(map(statistics.lifts, tallies))
        found += any(statistics.winner(look) == 1 for look in looks)
        missed_truth += any(not lift.low <= 0.1 <= lift.high for (lift,) in looks)
    print(f"found in {found} of 1,000; the interval ever missed the truth in {missed_truth}")
    assert found >= 800
    assert missed_truth <= 65


def test_large_identical_arms_share_the_error_rate():
    random = np.random.default_rng(3)
    trials = (growing_tallies(random, [0.05] * 4, 200_000) for _ in range(300))
    won = (any(statistics.winner(statistics.lifts(t)) is not None for t in each) for each in trials)
    assert sum(won) <= 15


def test_rare_large_values_in_a_small_arm_name_no_winner():
    random, winners = np.random.default_rng(4), 0
    for _ in range(200):
        first = np.zeros(4000, VISIT)
        first["arm"] = random.random(4000) < 0.03
        value = (random.random(4000) < 0.05) * random.lognormal(5, 1.5, 4000)
        looks = (statistics.tally(first[:n], value[:n], (1, 2)) for n in range(400, 4001, 400))
        winners += any(statistics.winner(statistics.lifts(each)) is not None for each in looks)
    assert winners <= 10


def test_the_boundary_is_where_the_mixture_likelihood_ratio_reaches_one_over_alpha():
    error = 0.03
    estimate = statistics.boundary(error, 0.05) * error
    mixture = stats.norm.pdf(estimate, scale=np.hypot(error, 0.2))
    assert mixture / stats.norm.pdf(estimate, scale=error) == pytest.approx(20)


def test_stages_undo_simpsons_paradox():
    (lift,) = statistics.lifts(binary([[9000, 1000], [1000, 9000]], [[450, 40], [200, 1440]]))
    assert lift.estimate == pytest.approx(-0.2)


@pytest.mark.parametrize(
    ("converted", "best"),
    [([0, 100], 1), ([100, 0], 0), ([0, 0], None), ([500, 500], None), ([0, 2], None)],
)
def test_arms_where_nobody_or_everybody_books(converted, best):
    assert statistics.winner(statistics.lifts(binary([[500, 500]], [converted]))) == best


def test_the_control_wins_only_against_every_arm():
    assert statistics.winner(statistics.lifts(binary([[5000] * 3], [[500, 100, 500]]))) is None
    assert statistics.winner(statistics.lifts(binary([[5000] * 3], [[500, 100, 200]]))) == 0
    assert statistics.winner(statistics.lifts(binary([[5000] * 3], [[100, 300, 500]]))) == 2


def test_the_sample_ratio_is_a_bayes_factor():
    counts, shares = np.array([8200, 1800]), np.array([0.8, 0.2])
    free = stats.dirichlet_multinomial.pmf(counts, 200 * shares, 10_000)
    expected = stats.multinomial.pmf(counts, 10_000, shares) / free
    assert statistics.sample_ratio_p(counts[None], shares[None]) == pytest.approx(expected)
    assert expected < statistics.RATIO_ALARM
    assert statistics.sample_ratio_p(np.array([[8030, 1970, 0]]), np.array([[0.8, 0.2, 0]])) == 1
