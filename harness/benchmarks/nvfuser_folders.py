"""Makes up run folders with the layout and the proportions of nvFuser's."""

from __future__ import annotations

import random
from collections.abc import Collection
from pathlib import Path

PREAMBLE_LINES = 10_000
BASICS = """namespace nvf {
typedef int nvfuser_index_t;
template <typename T, int Dims, int Strides> struct Tensor {
  __device__ T& operator[](nvfuser_index_t i) { return data[i]; }
  T* data;
  nvfuser_index_t logical_size[Dims];
};
template <typename T, int N, int Alignment> struct alignas(sizeof(T) * Alignment) Array {
  __device__ T& operator[](unsigned i) { return array[i]; }
  T array[N];
};
"""
HELPER = """// Folds the values of a block's threads, through shared memory.
template <bool kAligned, typename T, typename Operation>
__device__ __forceinline__ T fold{number}(T value, T* shared, Operation operation) {{
  shared[threadIdx.x] = value;
  for (unsigned step = blockDim.x / 2; step > {number} % 4; step /= 2) {{
    __syncthreads();
    if (threadIdx.x < step) operation(value, shared[threadIdx.x + step]);
  }}
  return value;
}}
"""
STEP = """  Array<float, 4, 4> T{t};
  #pragma unroll
  for(nvfuser_index_t i{i} = 0; i{i} < 4; ++i{i}) {{
    T{t}[i{i}]
      = {function}(T0[((nvfuser_index_t)threadIdx.x) * 4 + i{i}])
      * {factor}.0f;
  }}
  T1[{step} + ((nvfuser_index_t)blockIdx.x)] = T{t}[0] + T{t}[3];
"""
LOG = """[ RUN      ] Suite.Test{test}
PRINTING: __tmp_{name}.cu
ptxas info    : 3 bytes gmem
ptxas info    : Compiling entry function '{mangled}' for 'sm_90'
ptxas info    : Function properties for {mangled}
ptxas         .     0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 32 registers, 16 bytes smem
PRINTING: __tmp_{name}.ptx
Launch Parameters: BlockDim.x = 128, BlockDim.y = -1, BlockDim.z = -1, GridDim.x = 8, GridDim.y = -1, \
GridDim.z = -1, Smem Size = 0
[       OK ] Suite.Test{test} (12 ms)
"""


def made_up_preamble() -> str:
    helpers = (HELPER.format(number=number) for number in range(PREAMBLE_LINES // HELPER.count("\n")))
    return BASICS + "".join(helpers) + "} // namespace nvf\n"


def _source(name: str, factors: list[int], first_variable: int) -> str:
    functions = ("expf", "tanhf", "sqrtf")
    steps = (
        STEP.format(
            t=first_variable + at, i=first_variable + at, step=at, function=functions[factor % 3], factor=factor
        )
        for at, factor in enumerate(factors)
    )
    return (
        "\nnamespace nvf {\n\n// Codegen generated code\n"
        f"__global__ void {name}(Tensor<float, 1, 1> T0, Tensor<float, 1, 1> T1) {{\n"
        f"{''.join(steps)}}}\n\n}} // namespace nvf\n"
    )


def _ptx(mangled: str, factors: list[int]) -> str:
    lines = [f"ld.param.u64 \t%rd1, [{mangled}_param_0];"]
    for at, factor in enumerate(factors):
        for r in range(36 * at, 36 * at + 36, 3):
            lines.append(f"ld.global.f32 \t%f{r}, [%rd1+{4 * r}];")
            lines.append(f"ex2.approx.f32 \t%f{r + 1}, %f{r};")
            lines.append(f"mul.f32 \t%f{r + 2}, %f{r + 1}, 0f{factor:08X};")
    header = (
        f".version 8.7\n.target sm_90\n.address_size 64\n.entry {mangled}(\n\t.param .u64 {mangled}_param_0\n)\n{{\n"
    )
    body = "".join(f"\t{line}\n" for line in lines)
    return f"{header}\t.reg .f32 \t%f<{36 * len(factors)}>;\n\t.reg .b64 \t%rd<2>;\n{body}\tret;\n}}\n\0"


def write_folder(
    folder: Path,
    preamble: str,
    tests: int,
    changed: Collection[int] = (),
    first_kernel: int = 1,
    first_variable: int = 2,
) -> None:
    """Each test has one kernel, of 30 to 130 lines and 150 to 580 lines of PTX."""
    (folder / "cuda").mkdir(parents=True)
    (folder / "ptx").mkdir()
    with (folder / "stdout").open("w") as log:
        for test in range(tests):
            dice = random.Random(test)
            factors = [dice.randrange(2, 1000) for _ in range(dice.randint(4, 16))]
            factors[-1] += test in changed
            name = f"nvfuser_{first_kernel + test}"
            mangled = f"_ZN3nvf{len(name)}{name}ENS_6TensorIfLi1ELi1EEES1_"
            (folder / f"cuda/__tmp_{name}.cu").write_text(preamble + _source(name, factors, first_variable))
            (folder / f"ptx/__tmp_{name}.ptx").write_text(_ptx(mangled, factors))
            log.write(LOG.format(test=test, name=name, mangled=mangled))
    facts = {"command": "test_nvfuser", "command_type": "GOOGLETEST", "exitcode": "0", "git_hash": "0" * 40}
    for file, text in facts.items():
        (folder / file).write_text(text + "\n")
