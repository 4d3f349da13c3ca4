"""The inside of `billet.provisioner`. Nothing in here is public."""
