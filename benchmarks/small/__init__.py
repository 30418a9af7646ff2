"""Small instances of the solver's network classes, trained on rendered rooms. For ablations only, not for solving."""
