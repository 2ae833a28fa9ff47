import weakref

import mdpspec
from mdpspec.runtime.gc import gc_paused


def test_a_solution_is_freed_without_a_collection():
    with gc_paused():
        solution = mdpspec.loads("state x in 0..1\nreward x\nexpect reward discount 0.5").solve()
        alive = weakref.ref(solution.result.model.compiled)
        del solution
        assert alive() is None
