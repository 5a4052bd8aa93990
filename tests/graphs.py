"""Capturing CUDA graphs."""

import subprocess
import sys

import torch


def capture(function):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = function()
    return graph, result


def first_call_output(call):
    """Of an expression in `eye`, a bfloat16 matrix of 3 x 3, captured in a new process."""
    program = f"""
import sys
sys.path = {sys.path}
import torch, sortilege as sl
eye, graph = torch.eye(3, device="cuda", dtype=torch.bfloat16), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    result = {call}
graph.replay()
print(result.tolist())
"""
    return subprocess.check_output([sys.executable, "-c", program], text=True).strip()
