"""The timer that matches how the engine runs a model on a device."""

from inferlab.architecture.operators import Experts, MatMul, Role, dense_operators
from inferlab.architecture.shape import ModelShape
from inferlab.engine.graphs import why_no_graphs
from inferlab.hardware.device import Device
from inferlab.hardware.timers import ColdTimer, EagerTimer, GraphTimer, Timer, WallTimer


def layer_bytes(shape: ModelShape, device: Device) -> int:
    """The weights of a layer that one token reads."""
    operators = [use.operator for role, use in dense_operators(shape, 1).items() if role != Role.HEAD]
    return (
        sum(each.weights for each in operators if isinstance(each, MatMul | Experts)) * device.dtype.itemsize
    )


def engine_timer(shape: ModelShape, device: Device) -> Timer:
    if not device.is_cuda:
        return ColdTimer(device, layer_bytes(shape, device))
    return EagerTimer(device) if why_no_graphs(shape, device) else GraphTimer(device)


def host_timer(shape: ModelShape, device: Device) -> Timer:
    return (
        WallTimer(device) if device.is_cuda else ColdTimer(device, shape.layers * layer_bytes(shape, device))
    )


def why_slower(shape: ModelShape, device: Device) -> str | None:
    """Why a GPU's profile holds Python's launches, as a serving engine's steps do not."""
    return why_no_graphs(shape, device) if device.is_cuda else None
