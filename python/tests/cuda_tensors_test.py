"""PyTorch's CUDA tensors, in a process that has the emulator for NVIDIA's driver and runtime.

PyTorch's own kernels cannot run there, so values are made and compared on the CPU, and any op that Kerf leaves fails.
"""

import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import torch.nn.functional as nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing import assert_close

import kerf

SCALE = "input x: f32[N]\nscalar k: f64\ny = x * k\noutput y"


def upload(tensor):
    return torch.empty_like(tensor, device="cuda").copy_(tensor.detach()).requires_grad_(tensor.requires_grad)


class Foreign:
    """A tensor of another library, which notes the streams that it is asked to order."""

    def __init__(self, values):
        self.tensor, self.streams = torch.tensor(values, dtype=torch.float32).cuda(), []

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        self.streams.append(stream)
        return torch.utils.dlpack.to_dlpack(self.tensor)


class OnTheGpu:
    def test_a_fusion_reads_any_layout_and_allocates_beside_its_inputs(self):
        fusion = kerf.Fusion("input x: bf16[M, N]\ny = softmax(x, 1)\nz = sum(cast(x, f32), axes=[0])\noutput y, z")
        x = torch.randn(70, 40, dtype=torch.bfloat16)
        for view in (lambda t: t, lambda t: t.t(), lambda t: t[1::2, 3:], lambda t: t[:1].expand(5, 40)):
            y, z = fusion(view(x.cuda()))
            assert y.is_cuda
            assert_close((y.cpu(), z.cpu()), (view(x).softmax(1), view(x).float().sum(0)))

    def test_a_call_runs_on_the_callers_stream(self):
        fusion, stream, x, y = kerf.Fusion(SCALE), torch.cuda.Stream().cuda_stream, Foreign([1, 2]), Foreign([0, 0])
        fusion.run([x], [2], [y], stream=stream)
        assert y.tensor.tolist() == [2, 4]
        assert x.streams == y.streams == [stream]

        # DLPack has no stream 0, and one for a consumer that reads no values.
        for given in (None, 0, 1, 2):
            fusion.run([x], [2], [y], stream=given)
        fusion.output_shapes([x])
        assert x.streams[1:] == [1, 1, 1, 2, -1]
        for k, given in enumerate((None, 0, 1, 2, stream)):
            fusion.run([x.tensor], [k], [y.tensor], stream=given)
            assert y.tensor.tolist() == [k, 2 * k]

        # Only a launch on that very stream can notice that it is gone.
        cuda, gone = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        assert cuda.cuStreamCreate(ctypes.byref(gone), 0) == cuda.cuStreamDestroy_v2(gone) == 0
        with pytest.raises(kerf.Error, match="cannot launch"):
            fusion.run([x], [3], [y], stream=gone.value)
        with pytest.raises(kerf.Error, match="pass the outputs to run"):
            fusion(x, 3)
        with pytest.raises(kerf.Error, match=r"input 'x' is on DLPack's device \(2, 0\)"):
            kerf.Fusion("input x: f32[N]\noutput x", device="cpu").run([x], [], [y])

    def test_a_thread_without_a_context_is_left_without_one(self):
        x, y, context = Foreign([1, 2]), Foreign([0, 0]), ctypes.c_void_p()

        def call():
            kerf.Fusion(SCALE).run([x], [2], [y])
            return ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context))

        assert ThreadPoolExecutor().submit(call).result() == 0
        assert context.value is None
        assert y.tensor.tolist() == [2, 4]

    @pytest.mark.parametrize("dynamic", [False, True])
    def test_a_compiled_function_trains(self, dynamic):
        def step(x, w, b):
            return nn.gelu(nn.layer_norm(x, w.shape, w, b)).softmax(-1) * x.shape[0]

        compiled = torch.compile(step, backend="kerf", fullgraph=True, dynamic=dynamic)
        for rows in (37, 50):
            # In doubles, PyTorch's draws do not depend on the host, and its own error takes none of the tolerance.
            *values, seed = (
                torch.randn(shape, dtype=torch.float64).float() for shape in ((rows, 96), 96, 96, (rows, 96))
            )
            exact = [one.double().requires_grad_() for one in values]
            on_gpu = [upload(one.requires_grad_()) for one in values]
            expected, actual = step(*exact), compiled(*on_gpu)
            assert_close(actual.cpu(), expected.float())
            gradients = torch.autograd.grad(actual, on_gpu, seed.cuda())
            wanted = torch.autograd.grad(expected, exact, seed.double())
            assert_close([one.cpu() for one in gradients], [one.float() for one in wanted])

    @pytest.mark.parametrize("kernel", ["FLASH", "EFFICIENT", "CUDNN"])
    def test_attention_trains_in_place_of_each_of_pytorchs_kernels(self, kernel):
        def attend(q, k, v):
            return nn.scaled_dot_product_attention(q, k, v, is_causal=True).contiguous()

        *values, seed = torch.randn(4, 1, 2, 24, 16, dtype=torch.float16)
        exact = [one.double().requires_grad_() for one in values]
        on_gpu = [upload(one.requires_grad_()) for one in values]
        with sdpa_kernel(getattr(SDPBackend, f"{kernel}_ATTENTION")):
            actual = torch.compile(attend, backend="kerf", options={"products": "all"})(*on_gpu)
        expected = attend(*exact)
        mine = [actual, *torch.autograd.grad(actual, on_gpu, seed.cuda())]
        wanted = [expected, *torch.autograd.grad(expected, exact, seed.double())]
        # The weights, their gradients and the results are each rounded to f16.
        assert_close([one.cpu().double() for one in mine], wanted, rtol=2**-9, atol=2**-9)

    def test_a_compiled_function_updates_its_inputs(self):
        def step(total, x):
            total.add_(x.sum(0))
            return x.t() * 2

        total, x = torch.randn(8), torch.randn(5, 8)
        on_gpu = total.cuda()
        assert_close(torch.compile(step, backend="kerf")(on_gpu, x.cuda()).cpu(), step(total, x))
        assert_close(on_gpu.cpu(), total)

    def test_a_bad_index_raises_and_leaves_the_gpu_usable(self):
        lookup, table = torch.compile(lambda table, ids: table[ids] + 1, backend="kerf"), torch.randn(4, 8)
        with pytest.raises(kerf.Error, match="index"):
            lookup(table.cuda(), torch.tensor([1, 4]).cuda())
        assert_close(lookup(table.cuda(), torch.tensor([1, -1]).cuda()).cpu(), table[[1, 3]] + 1)

    @pytest.mark.parametrize("kind", ["fusion", "backend"])
    def test_calls_are_captured_on_the_current_stream(self, kind):
        # Two kernels with memory between them, of which the first has blocks that share a sum.
        def centre(x):
            return x - x.sum(1, keepdim=True).t() + x.sum()

        text = "input x: f32[N, N]\ny = x - permute(sum(x, 1, true), [1, 0]) + sum(x, [0, 1])\noutput y"
        function = kerf.Fusion(text) if kind == "fusion" else torch.compile(centre, backend="kerf")
        x, graph = torch.randn(300, 300).cuda(), torch.cuda.CUDAGraph()
        function(x)
        with torch.cuda.graph(graph):
            y = function(x)
        for _ in range(2):
            values = torch.randn(300, 300)
            x.copy_(values)
            graph.replay()
            assert_close(y.cpu(), centre(values), rtol=1e-5, atol=1e-3)

    def test_a_kernel_of_pytorchs_is_refused_by_name(self, capfd):
        with pytest.raises(torch.AcceleratorError, match="no kernel image"):
            torch.ones(4, device="cuda")
        assert "FillFunctor" in capfd.readouterr().err


def test_on_the_emulator():
    emulator = Path(kerf._native.__file__).parent / "emulator"
    environment = os.environ | {"LD_LIBRARY_PATH": str(emulator), "LD_PRELOAD": "libcudart.so.13"}
    command = [sys.executable, "-m", "pytest", "-o", "python_classes=OnTheGpu", f"{__file__}::OnTheGpu"]
    subprocess.run(command, env=environment, check=True)
