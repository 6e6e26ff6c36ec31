"""Flight searches between real airports, on invented airlines."""

from typing import Any

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.simulate.market import Market, Offers

AIRPORTS = np.array(["LHR", "CDG", "AMS", "FRA", "MAD", "FCO", "NCE", "LIS", "ARN", "ATH"])
LATITUDES = np.array([51.5, 49.0, 52.3, 50.0, 40.5, 41.8, 43.7, 38.8, 59.7, 37.9])
LONGITUDES = np.array([-0.5, 2.5, 4.8, 8.6, -3.6, 12.2, 7.2, -9.1, 17.9, 23.9])

AIRLINES = np.array(["Aurora", "Boreal", "Cirrus", "Dart", "Ember", "Flit"])
COMFORT = np.array([0.5, 0.3, 0.2, -0.1, -0.4, -0.6])
COMMISSION = np.array([0.0, 0.0, 0.3, 1.2, 0.0, 0.9])  # what the old ranker favoured


class FlightMarket(Market):
    @staticmethod
    def fields() -> dict[str, Any]:
        return {
            "alternatives": {
                "numeric": ["price", "duration", "stops", "departure_hour", "bag_included"],
                "categorical": ["airline"],
                "cyclic": {"departure_hour": 24},
                "price": "price",
                "units": {"price": "EUR", "duration": "minutes"},
            },
            "context": {
                "numeric": ["days_to_departure"],
                "categorical": ["origin", "destination", "traveller"],
            },
        }

    def offers(self, customer: Array, searched_at: Array) -> Offers:
        rng, shape = self.rng, (len(customer), self.alternatives)
        business = self.on_business[customer]
        origin = customer % len(AIRPORTS)
        destination = (origin + rng.integers(1, len(AIRPORTS), customer.shape)) % len(AIRPORTS)
        days_ahead = np.ceil(rng.gamma(1.5, np.where(business, 8, 30))).astype(int)
        km = 111 * np.hypot(
            LATITUDES[origin] - LATITUDES[destination],
            0.7 * (LONGITUDES[origin] - LONGITUDES[destination]),
        )

        airline = rng.integers(len(AIRLINES), size=shape)
        stops = rng.choice(3, shape, p=[0.4, 0.48, 0.12])
        minutes = (40 + km / 13) * rng.uniform(0.95, 1.1, shape) + stops * rng.gamma(5, 25, shape)
        duration = 5 * np.round(minutes / 5).astype(int)
        hour = rng.integers(5 * 4, 23 * 4, shape) / 4
        bag = rng.random(shape) < 0.5 + 0.6 * COMFORT[airline]
        fare = (50 + 0.07 * km) * (1 + 0.8 * np.exp(-days_ahead / 10))
        markup = 0.4 * COMFORT[airline] - 0.18 * stops + 0.12 * bag + rng.normal(0, 0.2, shape)
        price = np.round(fare * np.exp(markup), 2)

        best_hour = np.where(business, 8, 12)
        utility = (
            -np.where(business, 1.2, 3.0) * np.where(days_ahead < 7, 0.7, 1) * np.log(price)
            - np.where(business, 1.6, 0.7) * np.log(duration)
            - 0.35 * stops
            + np.where(business, 0.9, 0.4) * np.cos(2 * np.pi * (hour - best_hour) / 24)
            + np.where(business, 1.2, 0.6) * COMFORT[airline]
            + np.where(business, 0.1, 0.5) * bag
        )
        return Offers(
            columns={
                "origin": AIRPORTS[origin],
                "destination": AIRPORTS[destination],
                "days_to_departure": days_ahead,
                "traveller": np.where(business, "business", "leisure"),
                "offer": np.char.add("F", (101 + np.arange(self.alternatives)).astype(str)),
                "airline": AIRLINES[airline],
                "price": price,
                "duration": duration,
                "stops": stops,
                "departure_hour": hour,
                "bag_included": bag.astype(np.int8),
            },
            utility=utility,
            cost=np.log(price) / 0.3,
            quality=-np.log(duration) / 0.4,
            family=airline * 4 + (hour // 6).astype(int),
            old_score=COMMISSION[airline] - 2 * np.log(price),
        )
