# shellcheck shell=bash
# Changes to Kerf's own source, each with the verdict that `kerf compare` owes it. scripts/planted_changes.sh runs
# them, and docs/reference/verdicts.md says how to add one.

# Harmful changes.

vector_width_halved() {
  edit schedulers/cuda/pointwise.cpp 's/(kPointwiseAccessBytes = )16;/\18;/'
  slows '^(bias_gelu|swiglu|broadcast_outer)/f16/' 'memory waits'
}

tile_padding_removed() {
  edit schedulers/cuda/tiles.cpp 's/\.pad = 1/.pad = 0/'
  slows '^transpose/f32/' 'bank conflicts 0 ->'
}

projection_off() {
  edit schedulers/cuda/persistent_buffers.cpp 's/("projection", "on", "off">\()/\1false \&\& /'
  slows '^(batch_norm_backward/f16/N=256/C=256|layer_norm_backward/f16/M=8192/N=18432)/' '(DRAM bytes|load sectors|memory waits|launches|instructions)'
}

recomputation_repeated() {
  edit schedulers/cuda/persistent_buffers.cpp 's/("projection", "on", "off">\()/\1true || /'
  slows '^(softmax_inner|softmax_dropout|bert_softmax_dropout)/f32/(R=16384|B=8)' 'instructions'
}

fusion_split() {
  edit schedulers/cuda/inner_outer_persistent.cpp 's/if \(needed \* row_step > /if (rows.length > 0 || needed * row_step > /'
  slows '^layer_norm_backward/f16/M=8192/N=(1024|4096)' 'launches 1 -> 2'
}

register_cap_spills() {
  edit schedulers/cuda/inner_outer_persistent.cpp 's/(schedule.blocks_per_sm = )per_sm;/\12 * per_sm;/'
  slows '^layer_norm_backward/f16/M=8192/N=(1024|4096)' 'spill bytes 0 ->'
}

grid_too_small() {
  edit schedulers/cuda/reduction.cpp 's|(multiprocessors\} \* threads_per_sm) /|\1 / 32 /|'
  slows '^sum_inner/f32/R=16777216/K=2/' 'blocks [0-9]+ ->'
}

slower_segmenter() {
  edit schedulers/segment/segmenter.cpp 's/^    const auto known = verdicts_.find\(members\);/&\n    for (int again = 0; known == verdicts_.end() \&\& again < 4; ++again) judge_(pieces_.join(members));/'
  slows_host '^host/segment/' 'host/segment/'
}

multiprocessor_limit_halved() {
  edit schedulers/cuda/long_rows.cpp 's|needed\(1\) > target.multiprocessors|& / 2|'
  shows '^batch_norm_nhwc/f16/N=256/C=512/' 'kernels 1 -> 2'
}

no_loads_in_flight() {
  edit schedulers/cuda/streaming.cpp 's/(kBytesInFlightPerSm = )[0-9]+/\11/'
  slows '^sum_inner/f32/R=(16384/K=128|32768/K=16|1048576/K=160)/' 'memory waits'
}

transpose_scheduler_off() {
  edit schedulers/cuda/transpose.cpp 's/if \(crossing.accesses.empty\(\)\) return/if (!problem.forced) return/'
  slows '^transpose/f32/M=4096' '(load|store) sectors'
}

rows_read_again() {
  edit schedulers/cuda/inner_persistent.cpp 's/sharing.blocks > 0( +\? "shared")/sharing.blocks < 0\1/'
  slows '^layer_norm/f32/M=(8192/N=18432|1024/N=61440)/' '(load sectors|DRAM bytes)'
}

blocks_of_one_warp() {
  edit schedulers/cuda/pointwise.cpp 's/(kPointwiseThreads = )[0-9]+;/\132;/'
  slows '^(swiglu/f16/M=2048|broadcast_inner/f16/R=1024/|index_select/f32/.*K=1024/)' 'occupancy'
}

wide_indices_everywhere() {
  edit schedulers/dispatch.cpp 's/const bool wide = /&true || /'
  slows '^(rotary_embedding|broadcast_inner)/f16/(B=16|R=16384)' '(instructions|registers)'
}

sum_is_recomputable() {
  edit schedulers/recompute/training.cpp 's/if \((spans_rows\(node.op\))/if ((\1 \&\& node.op != Op::kSum)/'
  slows '^training/(gelu_layer_norm|batch_norm_relu)/bf16/.*/min-cut' '(DRAM bytes|instructions)'
}

outputs_not_reused() {
  edit runtime/call/call_memory.cpp 's/const bool is_reusable = /&false \&\& /'
  slows '^(bias_gelu|layer_norm)/f16/' 'allocations 0 ->'
}

cpu_exponentials_not_kept() {
  edit schedulers/cpu/reductions.cpp 's/kept <= kCoreCacheBytes \?/kept < 0 ?/'
  # shellcheck disable=SC2034  # The script that runs this reads it.
  device=cpu
  slows '^softmax_inner/f32/R=1024/K=(128|16384)/' 'placement'
}

serial_loops_unrolled() {
  edit core/cuda/emitter.cpp 's|if \((s.kind != loops::For::kSerial)\) body_ \+= ("#pragma unroll\\n");|body_ += \1 ? \2 : "#pragma unroll 8\\n";|'
  slows '^layer_norm/f32/M=1024/N=61440/' 'code_bytes'
}

software_rounding='s/asm\("cvt.rn.bf16x2.f32 .*/const auto round = [](float x) { const unsigned u = __float_as_uint(x); return x != x ? 0x7fffu : (u + 0x7fff + (u >> 16 \& 1)) >> 16; };\n    pair = round(low) | round(high) << 16;/'

bf16_rounded_in_software() {
  edit core/cuda/device/halves.h "$software_rounding"
  slows '^(bias_gelu|softmax_inner)/bf16/' 'instructions'
}

outer_strips_of_a_sector() {
  edit schedulers/cuda/reduction.cpp 's|kCacheLineBytes( / std::min\(.*, )kCacheLineBytes|kSectorBytes\1kSectorBytes|'
  slows '^sum_outer/f32/' 'coalescing'
}

swizzle_lost() {
  edit schedulers/cuda/matmul.cpp 's/swizzle = swizzles /&\&\& schedule.instruction == Instruction::kWgmma /'
  # shellcheck disable=SC2034  # The script that runs this reads it.
  device=emu:a100
  slows '^linear_gelu/f16/M=8192/' 'bank conflicts 0 ->'
}

stage_too_few() {
  edit schedulers/cuda/matmul.cpp 's/\.stages = shape.stages,/.stages = std::max(shape.stages - 1, 1),/'
  slows '^(linear_gelu/f16/M=8|attention/f16/B=2)/' '(memory waits|barriers)'
}

# Changes that slow only calls which the suite lacks.

odd_rows_spread_thin() {
  edit schedulers/cuda/reduction.cpp 's|bytes / kLeastBytesPerThread|rows.reduced.vector == 1 \&\& vectors > 2 * kWarp ? vectors : &|'
  slows '^' 'instructions'
}

small_transposes_untiled() {
  edit schedulers/cuda/transpose.cpp 's/(std::max\(height, width\) )<= kShortSide/\1< 2 * kShortSide/'
  slows '^' 'coalescing'
}

misaligned_goes_scalar() {
  edit schedulers/traffic.cpp 's/^  group.vector = checked_lanes/  if (kernel.buffers[0].alignment < kMaxAccessBytes) width.lanes = 1;\n&/'
  slows '^' '(instructions|launches)'
}

# Gains. With is_reverted=true the edited tree is the base.

narrow_rows_get_fewer_threads() {
  edit schedulers/cuda/reduction.cpp 's|bytes / kLeastBytesPerThread|rows.length / kLeastBytesPerThread * kWarp|'
  is_reverted=true
  speeds_up '^sum_inner/f16/R=(16/K=16777216|128/)' '(instructions|blocks)'
}

bf16_rounded_in_hardware_again() {
  edit core/cuda/device/halves.h "$software_rounding"
  # shellcheck disable=SC2034  # The script that runs this reads it.
  is_reverted=true
  speeds_up '^(bias_gelu|softmax_inner)/bf16/' 'instructions'
}

# Changes that break results.

barrier_dropped() {
  edit core/loops/place_barriers.cpp '/const int comments/d; /at = block.insert/d'
  breaks '^InnerPersistent.RowsInRegisters' 'data race|never written'
}

copies_not_awaited() {
  edit core/loops/pipeline_loops.cpp 's/std::max<int64_t>\(distance - 1, 0\)/distance/'
  breaks '^Matmul.AnyDepthOfPipeline' 'before (the|its) wait|data race|never written'
}

carry_loses_its_tile() {
  edit core/cuda/scan.cpp 's/\{carried, at\(scan.total\)\}/{carried, at(scan.before)}/'
  breaks '^running_sum/f32/R=50257/' 'wrong values'
}

scatter_races() {
  edit core/kernel/scatter.cpp 's/(\.order = )is_trusted/\1true || is_trusted/'
  breaks '^Scatter.EveryFormGivesTheSameValues' 'data race'
}

ties_lose_their_order() {
  edit core/cuda/device/sorts.h 's/return whole\(\) < other.whole\(\);/return (whole() ^ 1) < (other.whole() ^ 1);/'
  breaks '^Sorts.TiesKeepTheirOrder' 'wrong values'
}

divisor_magic_off_by_one() {
  edit core/source/spelling.cpp 's|(<< 32\) / value) \+ 1\)|\1)|'
  breaks '^broadcast_outer/f32/R=512/K=160/' 'wrong values|out-of-bounds'
}

workspace_too_small() {
  edit core/cuda/lower.cpp 's/entries \* accumulator_bytes\(kernel_, kernel_\[id\]\)/entries * size_of(kernel_[id].dtype)/'
  breaks '^layer_norm/f32/M=2/N=2097152/' '(out-of-bounds|data race:) global'
}

scratch_too_small() {
  edit core/cuda/resources.cpp 's/allocate\(slots \* bytes\)/allocate(slots * size_of(kernel[id].dtype))/'
  breaks '^Reduction.EveryOpInEveryDirectionAcrossBlocks' 'it lands in'
}

grid_clamped() {
  edit core/cuda/lower.cpp 's/^    function.grids.push_back.*/& launch.blocks = std::min<int64_t>(launch.blocks, 65535);/'
  breaks '^broadcast_outer/f32/R=16777216/K=16/' 'nothing writes'
}

modulo_in_24_bits() {
  edit core/cuda/device/indices.h 's|n - n / d \* d.value|n - __mul24(n / d, d.value)|'
  breaks '^broadcast_outer/f32/R=512/K=160/' 'out-of-bounds'
}

bytes_not_wrapped() {
  edit core/kernel/builder.cpp 's/(kOps = \{)kAnd,/\1kAdd, kAnd,/'
  breaks '^Narrow.EveryStepWraps' 'wrong values'
}

tanh_by_one_instruction() {
  edit core/cuda/device/floats.h 's/^__device__ inline float quick_tanh\(float x\) \{/& asm("tanh.approx.f32 %0, %0;" : "+f"(x)); return x;/'
  breaks '^Workloads.AreRightAtASmallSize/lstm_cell_f32' 'wrong values'
}

tanh_without_series() {
  edit core/cuda/device/floats.h 's/return square < [0-9.f]+ \?/return square < 0 ?/'
  breaks '^Workloads.AreRightAtASmallSize/lstm_cell_f32' 'lost its accuracy'
}

# Pure refactorings.

function_renamed() {
  edit schedulers/cuda/pointwise.cpp 's/pointwise_unroll/unroll_when_full/g'
  is_refactoring '^(Pointwise|bias_gelu/f16|host/schedule)'
}

constant_spelled_out() {
  edit schedulers/cuda/reduction.cpp 's/(kMaxPartialsPerThread = )([0-9]+);/\12 * \2 \/ 2;/'
  is_refactoring '^(Reduction|sum_)'
}

reason_reworded() {
  edit schedulers/cuda/pointwise.cpp 's/small blocks drain evenly/a small block leaves less idle/'
  is_refactoring '^(Pointwise|swiglu)'
}

generated_variables_renamed() {
  edit core/loops/body.cpp 's/name.empty\(\) \? "t" :/name.empty() ? "tmp" :/'
  is_refactoring '^(layer_norm|softmax_inner|bias_gelu)/f16/'
}

generated_helper_commented() {
  edit core/cuda/device/halves.h 's|^struct f16 \{|// IEEE binary16.\n&|'
  is_refactoring '^(layer_norm|transpose)/f16/'
}

unused_helper_emitted() {
  edit core/cuda/emitter.cpp 's/library\(\)\.needed_by\(kernel\) \+/& "__device__ inline int unused() { return 0; }\\n" +/'
  is_refactoring '^(rms_norm|sum_outer)/f32/'
}

accumulators_declared_first() {
  edit core/cuda/lower.cpp 's/^(    std::vector<Accumulator> accumulators = declare_accumulators\(coordinates, reductions, rows_, )block\);/Block first; \1first); append(first, std::move(block)); block = std::move(first);/'
  is_refactoring '^(layer_norm|softmax_inner)/f16/M=8192/N=1024/'
}

# Changes to kernels that do not slow them.

index_terms_commuted() {
  edit core/source/spelling.cpp 's/(stable_sort\(terms, std::)greater/\1less/'
  is_harmless '^(transpose/f32/M=4096|layer_norm/f16/M=8192/N=1024/)'
}

larger_pointwise_blocks() {
  edit schedulers/cuda/pointwise.cpp 's/(kPointwiseThreads = )([0-9]+);/\12 * \2;/'
  is_harmless '^swiglu/f16/M=16384'
}

smaller_transpose_blocks() {
  edit schedulers/cuda/transpose.cpp 's/(kSquareThreads = )([0-9]+);/\1\2 \/ 2;/'
  is_harmless '^transpose/f32/M=(4096|65536)'
}

more_loads_in_flight() {
  edit schedulers/cuda/streaming.cpp 's/(kBytesInFlightPerSm = )([0-9]+)/\12 * \2/'
  is_harmless '^sum_inner/f32/R=16384/K=16384'
}

spare_shared_memory() {
  edit core/cuda/resources.cpp 's|(return \(elements \+ )|\1kWarp + |'
  is_harmless '^transpose/f32/M=(4096|65536)'
}
