"""Answers each job that benches/tensors.rs sends with PyTorch's best forward and backward time, in ms."""

import json
import sys
import timeit
from functools import partial

import torch

for line in sys.stdin:
    shape, size, mode, antialias, threads, rounds = json.loads(line)
    torch.set_num_threads(threads)
    x = torch.rand(shape, requires_grad=True)
    forward = partial(torch.nn.functional.interpolate, x, size, mode=mode, antialias=antialias)
    y = forward()
    backward = partial(torch.autograd.grad, y, x, torch.rand_like(y), retain_graph=True)
    print(*(1e3 * min(timeit.repeat(run, number=1, repeat=rounds)) for run in (forward, backward)), flush=True)
