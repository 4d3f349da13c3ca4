"""The HTTP API. It is a client of the bus, and has no rules of scheduling.

`app` has the routes. Each request passes `admission`, and then `access` says what its token may do.
"""
