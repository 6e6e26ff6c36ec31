"""Connections and requests, before any route: the protocol, keys and limits."""
