"""Reads lines of a count, a side and a PyTorch expression, and answers each with the nanoseconds of one evaluation."""

import sys
import timeit

import torch

torch.set_num_threads(1)

for line in sys.stdin:
    count, side, expression = line.split(maxsplit=2)
    n = int(side)
    x, y = torch.rand(n, n) + 0.5, torch.rand(n, n) + 0.5
    names = {
        "torch": torch,
        "F": torch.nn.functional,
        "n": n,
        "x": x,
        "y": y,
        "w": y.clone().requires_grad_(),
        "row": y[0].clone(),
        "p": x > y,
        "q": x > 1,
        "ids": torch.arange(n),
        "image": x.reshape(1, 1, n, n),
        "window": torch.rand(1, 1, 3, 3),
    }
    print(timeit.timeit(expression, number=int(count), globals=names) / int(count) * 1e9, flush=True)
