"""Hotel searches in real cities, among invented hotels."""

from typing import Any

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.simulate.market import Market, Offers

CITIES = np.array(["Lisbon", "Paris", "Rome", "Berlin", "Athens", "Prague", "Vienna", "Madrid"])
CITY_RATES = np.array([95, 160, 125, 110, 85, 80, 115, 105])
STYLES = np.array(["hotel", "apartment", "guesthouse", "hostel"])
AMENITIES = np.array(["wifi", "breakfast", "pool", "spa", "gym", "parking", "kitchen"])
AMENITY_SHARES = np.array([0.85, 0.5, 0.25, 0.15, 0.3, 0.35, 0.15])


class HotelMarket(Market):
    def __init__(
        self, rng: np.random.Generator, searches: int, alternatives: int, position_bias: float
    ) -> None:
        super().__init__(rng, searches, alternatives, position_bias)
        self.hotels_a_city = max(150, alternatives)
        count = len(CITIES) * self.hotels_a_city
        self.style = rng.choice(len(STYLES), count, p=[0.6, 0.2, 0.12, 0.08])
        self.stars = np.clip(np.round(rng.normal(3.6 - 0.55 * self.style, 0.8)), 1, 5).astype(int)
        score = np.clip(rng.normal(6.9 + 0.35 * self.stars, 0.6), 5, 9.9).round(1)
        self.review_score = np.where(rng.random(count) < 0.05, np.nan, score)  # new hotels lack one
        self.distance = (0.1 + rng.gamma(1.6, 1.5, count)).round(1)
        self.has = rng.random((count, len(AMENITIES))) < np.outer(self.stars / 3, AMENITY_SHARES)
        self.has[self.style == 1, -1] = True
        self.amenities = np.array(["|".join(AMENITIES[row]) for row in self.has], dtype=object)
        self.ids = np.array([f"H{1001 + hotel}" for hotel in range(count)], dtype=object)

    @staticmethod
    def fields() -> dict[str, Any]:
        return {
            "alternatives": {
                "numeric": ["price", "stars", "review_score", "distance_km", "free_cancellation"],
                "categorical": ["style"],
                "lists": {"amenities": "|"},
                "price": "price",
                "units": {"price": "EUR", "distance_km": "km"},
                "optional": ["review_score", "amenities"],
            },
            "context": {
                "numeric": ["nights", "guests"],
                "categorical": ["city", "traveller"],
                "dates": ["check_in"],
            },
        }

    def offers(self, customer: Array, searched_at: Array) -> Offers:
        rng, shape = self.rng, (len(customer), self.alternatives)
        business = self.on_business[customer]
        city = rng.integers(len(CITIES), size=customer.shape)
        days_ahead = rng.gamma(1.5, np.where(business, 8, 30)).astype("timedelta64[D]")
        check_in = searched_at.astype("datetime64[D]") + days_ahead
        nights = 1 + rng.poisson(np.where(business, 1, 3))
        guests = np.where(business, 1, rng.choice([1, 2, 2, 2, 3, 4], customer.shape))
        day = check_in.astype(int)
        summer = (1 - np.cos(2 * np.pi * (day - 15) / 365.25)) / 2
        weekend = np.isin(day % 7, (1, 2))  # Friday or Saturday: day 0 was a Thursday

        drawn = np.argsort(rng.random((len(customer), self.hotels_a_city)))[:, : self.alternatives]
        hotel = city * self.hotels_a_city + drawn
        style, stars, distance = self.style[hotel], self.stars[hotel], self.distance[hotel]
        review = np.nan_to_num(self.review_score[hotel], nan=7.5)
        wifi, breakfast, pool, spa, gym, parking, kitchen = np.moveaxis(self.has[hotel], 2, 0)
        flexible = rng.random(shape) < 0.45
        markup = 0.3 * (stars - 3) - 0.05 * distance + 0.08 * flexible + rng.normal(0, 0.2, shape)
        price = np.round(CITY_RATES[city] * (0.7 + 0.3 * summer + 0.1 * guests) * np.exp(markup))

        utility = (
            -np.where(business, 1.0, 2.2) * np.log(price)
            + np.where(business, 0.5, 0.25) * stars
            + 0.6 * review
            - np.where(business, 1.2, 0.6) * np.log1p(distance)
            + 0.4 * flexible
            + np.where(business, 0.9 * wifi + 0.3 * gym, 0.4 * wifi + 1.0 * summer * pool)
            + 0.3 * breakfast
            + 0.6 * weekend * spa
            + 0.5 * (guests > 2) * parking
            + 0.7 * (nights > 4) * kitchen
            - np.where(business | (guests > 2), 1.2, 0.2) * (style == 3)
        )
        return Offers(
            columns={
                "city": CITIES[city],
                "check_in": np.datetime_as_string(check_in),
                "nights": nights,
                "guests": guests,
                "traveller": np.where(business, "business", "leisure"),
                "offer": self.ids[hotel],
                "style": STYLES[style],
                "price": price,
                "stars": stars,
                "review_score": self.review_score[hotel],
                "distance_km": distance,
                "free_cancellation": flexible.astype(np.int8),
                "amenities": self.amenities[hotel],
            },
            utility=utility,
            cost=np.log(price) / 0.4,
            quality=(review + 0.3 * stars) / 0.9,
            family=style * 6 + stars,
            # The old ranker pushed dear hotels, for their commission, and ignored distance.
            old_score=0.5 * review + 1.2 * np.log(price),
        )
