"""`survive_loss_of`: keeping room for the workloads of any one domain on the rest of the pool.

The test places a lost domain's workloads again, as placement would (`restarts`). It is made on an
`outlook`: the pool as it will be once what is under way, and the decision, have been carried out.
`losses` runs the test, and `guard` uses it to choose among targets.

The other modules only make it quick. `catalogue` and `shape_table` keep its inputs, `bound` skips
the losses that are surely survived, and `side_by_side` with `room_by_case` tests many at once.
"""
