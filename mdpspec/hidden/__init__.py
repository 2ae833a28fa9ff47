"""Models with hidden variables (POMDPs). A search proposes a policy and a bound, which the usual solver proves."""
