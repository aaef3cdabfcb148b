"""Arrays that the host fills and a device reads."""

from types import EllipsisType

import numpy as np
import torch


class Mirror:
    """`tensor` never moves, so a captured function may read it. On the CPU it is `array`'s own memory."""

    def __init__(self, array: np.ndarray, device: torch.device) -> None:
        host = torch.from_numpy(array)
        self.pinned, self.shared = device.type == "cuda", device.type == "cpu"
        self._host = host.pin_memory() if self.pinned else host
        self.array, self.tensor = self._host.numpy(), self._host.to(device)

    def send(self, index: int | EllipsisType = ...) -> None:
        """Start a copy, which a GPU makes while the host goes on.

        Leave that part of `array` alone until a later result has come back from the device: that of any captured
        function will do, since the device works in order. The tests' simulated device holds callers to this.
        """
        if not self.shared:
            self.tensor[index].copy_(self._host[index], non_blocking=self.pinned)
