#include "cuda/linear/job.h"

#include <cudaTypedefs.h>

#include "cuda/common/status.h"

namespace sortilege::linear {
namespace {

// Linking to the driver would keep the library from loading on a machine without one.
PFN_cuTensorMapEncodeTiled_v12000 MapEncoder() {
  static void* const encoder = [] {
    void* function = nullptr;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
    return function;
  }();
  return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(encoder);
}

// The axes are: along a slice, rows, halves of a gated weight, runs of their rows, and slices. So
// one copy brings a tile's rows for a whole stage. If the last slice is short, that view would read
// on past the rows' ends; the first axis is then the whole depth, and a copy brings one slice.
cudaError_t MapFactor(const Factor& factor, const Side& side, bool is_gated, int depth,
                      const Plan& plan, CUtensorMap* map) {
  constexpr int kAxes = 5;
  const bool is_ragged = depth % kSliceDepth != 0;
  const uint64_t row_bytes = factor.row_stride * kElementBytes;
  const uint32_t halves = is_gated ? 2 : 1;
  const uint64_t half_rows = side.extent / halves;
  const uint64_t sizes[kAxes] = {
      uint64_t(is_ragged ? depth : kSliceDepth), is_gated ? kGateRun : half_rows, halves,
      is_gated ? half_rows / kGateRun : 1, uint64_t(is_ragged ? 1 : plan.slices)};
  const uint64_t strides[kAxes - 1] = {row_bytes, is_gated ? half_rows * row_bytes : row_bytes,
                                       is_gated ? kGateRun * row_bytes : row_bytes, kSliceRowBytes};
  const uint32_t box[kAxes] = {kSliceDepth, uint32_t(is_gated ? kGateRun : side.rows), halves,
                               uint32_t(is_gated ? side.rows / (2 * kGateRun) : 1),
                               uint32_t(is_ragged ? 1 : plan.stage_slices)};
  const uint32_t steps[kAxes] = {1, 1, 1, 1, 1};

  const auto encode = MapEncoder();
  if (!encode) return cudaErrorSymbolNotFound;
  const CUresult result =
      encode(map, CU_TENSOR_MAP_DATA_TYPE_UINT16, kAxes, const_cast<void*>(factor.data), sizes,
             strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return result == CUDA_SUCCESS ? cudaSuccess : cudaErrorInvalidValue;
}

// Whether each token's features are contiguous, in whole and aligned groups of `count`.
bool HasGroups(const Table& table, int features, int count) {
  return table.feature_stride == 1 && table.token_stride % count == 0 && features % count == 0 &&
         reinterpret_cast<uintptr_t>(table.data) % (count * ElementBytes(table.dtype)) == 0;
}

SidedTable BySides(const Table& table, const Plan& plan) {
  if (!table.data) return {};
  const int64_t token_bytes = table.token_stride * ElementBytes(table.dtype);
  const int64_t feature_bytes = table.feature_stride * ElementBytes(table.dtype);
  const bool is_float32 = table.dtype == Dtype::kFloat32;
  const bool has_pairs = !plan.weight_is_left && plan.right.rows == plan.width &&
                         HasGroups(table, plan.right.extent, 2);
  return {static_cast<char*>(table.data), plan.weight_is_left ? feature_bytes : token_bytes,
          plan.weight_is_left ? token_bytes : feature_bytes, is_float32, has_pairs};
}

}  // namespace

cudaError_t MakeJob(const LinearArguments& arguments, const Plan& plan, Job* job) {
  job->plan = plan;
  job->x = arguments.x;
  job->weight = arguments.weight;
  job->depth = arguments.depth;
  job->gate = arguments.gate;
  job->out_has_vectors = HasGroups(arguments.out, arguments.features, FeatureUnit(false));
  job->out = BySides(arguments.out, plan);
  job->addends[0] = BySides(arguments.bias, plan);
  job->addends[1] = BySides(arguments.residual, plan);
  SORTILEGE_RETURN_IF_ERROR(MapFactor(arguments.x, plan.token_side(), false, arguments.depth, plan,
                                      plan.weight_is_left ? &job->right_map : &job->left_map));
  return MapFactor(arguments.weight, plan.weight_side(), arguments.gate != Gate::kNone,
                   arguments.depth, plan, plan.weight_is_left ? &job->left_map : &job->right_map);
}

}  // namespace sortilege::linear
