from benchmarks import nodes


def test_the_benchmark_of_large_clusters_still_runs():
    results = nodes.measure(clusters=2, nodes=40, workloads=30)
    assert results["half_full"]["placed"] > results["nearly_full"]["placed"]
    assert results["nearly_full"]["waiting"]
