"""Training: launch, plan, state, step, loop, checkpoints, validation and reporting."""
