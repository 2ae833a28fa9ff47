import pytest

from tests.constraints.generated import case_of, check


@pytest.mark.parametrize("seed", [*range(42), 153])  # in the last, the weights of some solves all but coincide
def test_the_answer_agrees_with_the_occupancy_programme(seed):
    check(case_of(seed))
