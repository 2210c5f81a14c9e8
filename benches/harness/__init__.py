"""The benchmark harness behind `scripts/bench`, which runs it from the root of the checkout."""
