"""The stand-in's state: what `torch.cuda` is to CUDA. Tests set it up, and read what it has noted."""

from collections import Counter
from contextlib import contextmanager

import torch

NAME = "standin"


class Gpu:
    def __init__(self):
        self.generators = [torch.Generator(), torch.Generator()]  # one for each device
        self.reset()

    def reset(self):
        self._initialized = True  # without this, gradient checkpointing leaves the device's generator alone
        self.capability = (8, 0)
        self.has_float64 = True
        self.current = 0
        self.faults = {}  # by operator: a function that its result goes through
        self.waits = []  # the operators at which CUDA would have made the host wait
        self.ran = Counter()  # of (operator, the dtype of its first tensor)
        self.used = set()  # of (the device that computed, the current device)

    def dtypes(self, operator):
        return {dtype for name, dtype in self.ran if name == operator}

    @contextmanager
    def drawing(self, index):
        """The CPU's kernels draw from this device's generator, and the CPU's own does not move."""
        own, before = self.generators[index], torch.get_rng_state()
        torch.set_rng_state(own.get_state())
        try:
            yield
        finally:
            own.set_state(torch.get_rng_state())
            torch.set_rng_state(before)

    def index(self, device=None):
        index = device.index if isinstance(device, torch.device) else device
        return self.current if index is None else index

    # What PyTorch and minibert ask of a device's module.

    def is_available(self):
        return True

    def device_count(self):
        return len(self.generators)

    def current_device(self):
        return self.current

    @contextmanager
    def device(self, device):
        before, self.current = self.current, self.index(device)
        try:
            yield
        finally:
            self.current = before

    def get_device_capability(self, device=None):
        return self.capability

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def manual_seed(self, seed):
        self.generators[self.current].manual_seed(seed)

    def manual_seed_all(self, seed):
        for generator in self.generators:
            generator.manual_seed(seed)

    def get_rng_state(self, device=None):
        return self.generators[self.index(device)].get_state()

    def set_rng_state(self, state, device=None):
        self.generators[self.index(device)].set_state(state)

    def _is_in_bad_fork(self):
        return False


gpu = Gpu()
