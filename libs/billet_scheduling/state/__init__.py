"""A pool in memory, and every change to it: phases, reservations and the events they send."""
