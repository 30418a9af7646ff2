"""Each operator collects its inputs, calls one function of `addon` and reports the outcome."""
