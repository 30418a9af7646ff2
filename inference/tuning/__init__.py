"""Training of a TurboVGGT adapter on the user's footage, by distillation from dense attention."""
