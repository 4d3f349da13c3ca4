"""The checker's own arithmetic, a module for each feature. None of it imports Billet."""
