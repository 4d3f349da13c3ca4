"""The devices and nodes inside a target, and what each has free. Rules ask through `select.fit`."""
