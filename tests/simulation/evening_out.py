"""When evening out may be under way, and when it must be.

It begins once a target has been more than the threshold above the lowest for `after`, and ends once
none has for as long. But Billet rests between looks, so it can miss a gap that comes and goes, and
no event says when it looked. The checker therefore times two cases: the one in which Billet saw
only what favours evening out, and the one in which it saw only what speaks against it. What Billet
is sure to have seen counts in both.
"""


class _Timing:
    """The rule, for one series of looks."""

    def __init__(self):
        self._over_since = None
        self._within_since = None

    def look(self, now, after, *, is_over):
        if self._within_since is not None and now - self._within_since >= after:
            self._over_since = None
        if is_over:
            self._over_since, self._within_since = self._over_since or now, None
        elif self.has_begun(now, after):
            self._within_since = self._within_since or now
        else:
            self._over_since = self._within_since = None

    def has_begun(self, now, after):
        return self._over_since is not None and now - self._over_since >= after


class EveningOut:
    def __init__(self):
        self.is_allowed = False
        self.is_required = False
        self._eager, self._reluctant = _Timing(), _Timing()
        self._too_high = set()

    def follow(self, now, after, *, too_high, is_seen):
        """Note which targets are too high now. `is_seen` if Billet is sure to have looked."""
        is_over, has_dropped = bool(too_high), not self._too_high <= too_high
        self._too_high = too_high
        if has_dropped and not self._reluctant.has_begun(now, after):
            self._reluctant = _Timing()  # It may have been the only one that Billet was timing.
        if is_over or is_seen:
            self._eager.look(now, after, is_over=is_over)
        if not is_over or is_seen:
            self._reluctant.look(now, after, is_over=is_over)
        self.is_allowed = is_over and self._eager.has_begun(now, after)
        self.is_required = is_over and is_seen and self._reluctant.has_begun(now, after)
