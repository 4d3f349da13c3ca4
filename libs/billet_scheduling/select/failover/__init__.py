"""`survive_loss_of`: keeping room for the workloads of any one domain on the rest of the pool.

The test places a lost domain's workloads again, as placement would (`restarts`). It is made on an
`outlook`: the pool as it will be once what is under way, and the decision, have been carried out.
`guard` uses it to choose among targets. `side_by_side` and `bound` only make it quick.
"""
