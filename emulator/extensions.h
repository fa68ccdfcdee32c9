// What the emulator offers beyond the CUDA Driver API. Look these up with dlsym: a real driver lacks them.
//
// A kernel may also carry markers, which are comments in its PTX and count as no instruction:
//
//   asm volatile("// kerf.array tile, 0;");
//   asm volatile("// kerf.array sums, [3];");
//
// Each starts an array in dynamic shared memory, which ends where the next one starts. The offset is a number, a
// register, or [N] for the value of parameter N, counted from 0. An access is held to the marked arrays that its source
// line names, so the check needs line information and the source.
//
// The next three let a profile or a probe sample blocks that wait for each other. Each applies to the next atom, ld or
// st in the text, so put both in one asm statement.
// - "// kerf.ticket" precedes an atom.inc.u32 with the bound n - 1, where n blocks share the counter. One sampled block
//   gets the last ticket, and stands for one block in n. The counter is not changed.
// - "// kerf.wait" precedes the 32-bit volatile, relaxed or acquire load of a spin loop, which must end when the top
//   bit differs from that of the value which the warp's latest atomic returned. The wait ends at once, and the word is
//   put back to that value.
// - "// kerf.message" precedes a 64-bit volatile or relaxed store that other blocks wait for, and the load with
//   which they do. The store changes nothing, and the load gives all ones, which must end the wait. Before an
//   atom.inc.u32 that numbers the blocks as they start, it does both.
//
// "// kerf.parts N;" in the kernel's own body says that its grid is N unlike parts, whose first blocks are the first N
// 64-bit words of its parameters, ascending from 0. A profile then samples each part as a launch of its own.
//
// "// kerf.whole;" there says that what blocks do depends on values from other blocks, as in a sort. All then run.
#pragma once

#include <cuda.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

// After cuInit: adds a built-in device or a device file, or finds the device already added under that name.
CUresult kerfEmuAddDevice(const char* name_or_path, CUdevice* device);

// The names of the built-in devices, from position 0; null after the last.
const char* kerfEmuBuiltInDevice(size_t position);

// This thread's last failure, as it went to standard error; empty if there was none. Valid until the next failure.
const char* kerfEmuLastError(void);

// For a library on top of the driver: reports its failure as the emulator does its own, and returns the code.
CUresult kerfEmuRefuse(CUresult code, const char* message);
// Likewise, for a call that would touch memory out of bounds, which counts as a fault.
CUresult kerfEmuRefuseAccess(const char* message);

// Gives the text of a file that the module's line information names, for a program that is not on disk. Faults quote
// it, and marked shared arrays are checked by it.
CUresult kerfEmuSetSource(CUmodule module, const char* file, const char* text);

// This thread's next launch runs only these blocks, each given as x + grid.x * (y + grid.y * z). Memory is backed only
// where it is touched, so a few blocks can run on a tensor larger than the host's memory.
CUresult kerfEmuSelectBlocks(const unsigned long long* linear_blocks, size_t count);

// Shuffles the order of warps, blocks and the nodes of graphs in all later launches. 0 is the natural order.
void kerfEmuSetSeed(unsigned long long seed);

// Takes the place of KERF_EMU_THREADS in all later launches.
void kerfEmuSetThreads(unsigned threads);

// Fills a whole allocation with copies of a pattern, whose length is a power of two up to 1 MiB. The host backs the
// pattern once, so this takes next to no memory or time.
CUresult kerfEmuRepeat(CUdeviceptr allocation, const void* pattern, size_t pattern_bytes);

// This thread's launches between these two are measured as one call: from a sample of blocks and without value checks,
// so their results mean nothing. The answer is a JSON array with an object per launch, valid until this thread's next
// profile; it is null if no profile was begun. Under KERF_EMU_REPORT, each launch is a call of its own.
//
// Events read a clock that each launch advances by its estimate if it was counted, and otherwise by the launch time.
CUresult kerfEmuBeginProfile(void);
const char* kerfEmuEndProfile(void);

// After cuInit: the time model alone, for fitting its constants. `device_file` is the text of one. `figures` has a row
// for each of `launches`, and a column for each name that kerfEmuFigureName gives from position 0 until it gives null;
// a profile has them under those names.
const char* kerfEmuFigureName(size_t position);
// Unless it is null, `utilization` gets five for each launch: of dram, l2, shared_memory, issue and latency.
CUresult kerfEmuEstimate(const char* device_file, const double* metrics, size_t launches, double* times_us,
                         double* utilization);

// This thread's launches between these two are checked as one call, from a sample of blocks: for bounds and alignment,
// and for writing each byte of the outputs once. Their results mean nothing. The end fails with
// CUDA_ERROR_LAUNCH_FAILED if an output, named by its position from 0, has bytes that nothing writes or that two blocks
// of a launch write; this leaves the context usable. After a launch has faulted, it returns that fault. Either way the
// probe is over.
CUresult kerfEmuBeginProbe(const CUdeviceptr* outputs, const size_t* bytes, size_t count);
CUresult kerfEmuEndProbe(void);

#ifdef __cplusplus
}
#endif
