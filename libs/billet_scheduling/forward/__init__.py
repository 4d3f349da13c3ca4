"""The live rules, run forward on a virtual clock. Estimates and `billet simulate` use it."""
