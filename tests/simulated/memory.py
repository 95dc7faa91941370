"""The device's memory is the host's, so a tensor changes sides by getting another label, with no copy."""

import ctypes

import torch
from torch.utils import dlpack

_CPU = torch.device("cpu")
_DEVICE_TYPE_OFFSET = 8  # in DLPack's struct DLTensor, after the pointer to the data
_EXTENSION_DEVICE = 12  # DLPack's kDLExtDev, which PyTorch reads as its PrivateUse1 backend
_signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
_address_in = _signature(("PyCapsule_GetPointer", ctypes.pythonapi))


def as_device(tensor):
    """A host tensor's memory as a tensor of the device, which keeps that memory alive."""
    capsule = dlpack.to_dlpack(tensor.detach().resolve_conj().resolve_neg())
    header = _address_in(capsule, b"dltensor")
    ctypes.c_int32.from_address(header + _DEVICE_TYPE_OFFSET).value = _EXTENSION_DEVICE
    return dlpack.from_dlpack(capsule)


def as_host(tensor):
    """A tensor's memory as a host tensor, which is valid only while the original lives."""
    if tensor.is_cpu:
        return tensor
    if tensor.numel() == 0:
        return torch.empty(tensor.shape, dtype=tensor.dtype)
    storage = tensor.untyped_storage()
    same_memory = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), _CPU, storage.nbytes())
    host = torch.empty(0, dtype=tensor.dtype).set_(same_memory, tensor.storage_offset(), tensor.shape, tensor.stride())
    if tensor.is_conj():
        return host.conj()
    return host._neg_view() if tensor.is_neg() else host
