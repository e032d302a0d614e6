"""Running a model: devices, the training loop, batched inference, and every speed trick."""
