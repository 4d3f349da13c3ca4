"""How reports, the provisioner's answers and timers change a pool. No fact chooses a target."""
