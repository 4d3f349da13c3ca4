"""What each release stored and made public, and the tests that later code keeps to it."""

from pathlib import Path

RELEASES = sorted(story.parent for story in Path(__file__).parent.glob("*/story.yaml"))
