"""Non-blocking copies between host and GPU, so that the host can enqueue the next chunk during a copy."""

import torch
from torch import Tensor


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


class AsyncHostCopy:
    """A device-to-host copy that starts on construction."""

    def __init__(self, tensor: Tensor) -> None:
        self._host_tensor = tensor.to("cpu", non_blocking=tensor.is_cuda)
        self._completion_event = torch.cuda.current_stream().record_event() if tensor.is_cuda else None

    def wait_for_tensor(self) -> Tensor:
        if self._completion_event:
            self._completion_event.synchronize()
        return self._host_tensor
