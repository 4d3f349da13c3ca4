"""What a round does, one module for each action. `action` explains when an action runs."""
