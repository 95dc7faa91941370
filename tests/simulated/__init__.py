"""A second device, "sim", that computes on the CPU under CUDA's rules, and counts launches and waits.

It shows mixed devices, and work that would stall a GPU. It runs no kernel of CUDA, cuDNN or NCCL, and shows nothing
of memory or time.

    process.py   `simulate`, which runs a function in the process that has the device. Tests start here.
    tally.py     `counting`, for launches and waits
    rules.py     what CUDA refuses, and where it makes the host wait
    kernels.py   each operator: the rules, then the CPU's kernel
    lstm.py      the one operator that follows cuDNN's rules
    autocast.py  what CUDA casts under mixed precision
    memory.py    one block of memory under either device's name
    backend.py   `install`, which tells PyTorch and Lightning of the device

It rests on PyTorch's private interfaces, so it may need mending when PyTorch's pin moves.
"""

DEVICE = "sim:0"
