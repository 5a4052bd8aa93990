// A warpgroup's way through the ring, on the tensor cores (wgmma).
//
// Each sum starts at zero and takes the depth in order, 16 elements at a step. What a step does to
// a sum depends neither on the width nor on which factor is left. So all tilings agree to the bit.
#pragma once

#define CUTE_SM90_EXTENDED_MMA_SHAPES_ENABLED  // Every width that is a multiple of 8.

#include <cstdint>
#include <cute/arch/mma_sm90.hpp>
#include <cute/arch/mma_sm90_desc.hpp>
#include <utility>

#include "cuda/linear/ring.cuh"
#include "cuda/linear/sums.cuh"

namespace sortilege::linear {

namespace gmma = cute::SM90::GMMA;

// Every method is for the whole warpgroup.
template <typename Element, int kWidth>
class Multiplier {
 public:
  __device__ Multiplier(const Plan& plan, char* shared, int warpgroup)
      : plan_(plan), place_(plan, shared), warpgroup_(warpgroup) {}

  // The tensor cores queue little work, so whatever a warp does between two stages holds them up.
  // It therefore looks ahead to the next stage, and gives back the last, during the first slice.
  __device__ __forceinline__ void MultiplyTile(Sums<kWidth>& sums) {
    const int left_offset = warpgroup_ * kWarpgroupRows * kSliceRowBytes;
    const uint32_t to_right = Held((plan_.right.offset - left_offset) / kAddressUnit);
    const uint32_t to_next_stage = Held(plan_.stage_bytes / kAddressUnit);
    const uint32_t first = Held(Address(place_.memory(0) + left_offset));
    // Each lane tells one block of the cluster when this warp is done with a stage.
    const int rank = Lane();
    const uint32_t blocks = Held(plan_.cluster_blocks());

    uint32_t left = Held(first + place_.stage() * to_next_stage);
    int last_stage = 0;
    int slices_left = plan_.slices;
    bool has_begun = false;
    place_.full().wait(place_.parity());
#pragma unroll 1
    while (true) {
      const int stage = place_.stage();
      Operands operands = {left, left + to_right};
      bool is_full;
      MultiplySlice(operands, !has_begun, sums, [&] {
        place_.Advance();
        left = Held(first + place_.stage() * to_next_stage);
        is_full = place_.full().test_wait(place_.parity());
      });
      cute::warpgroup_wait<1>();
      place_.empty(last_stage).arrive(rank, has_begun && rank < blocks);
      has_begun = true;
      last_stage = stage;
#pragma unroll 1
      for (int more = min(plan_.stage_slices, slices_left) - 1; more != 0; --more) {
        operands.left += plan_.left.rows * (kSliceRowBytes / kAddressUnit);
        operands.right += plan_.right.rows * (kSliceRowBytes / kAddressUnit);
        MultiplySlice(operands, false, sums, [] {});
      }
      slices_left -= plan_.stage_slices;
      if (slices_left <= 0) break;
      if (__builtin_expect(!__all_sync(kAllLanes, is_full), false)) {
        place_.full().wait(place_.parity());
      }
    }
    cute::warpgroup_wait<0>();
    place_.empty(last_stage).arrive(rank, rank < blocks);
    sums.Fence();
  }

 private:
  static constexpr int kStepDepth = 16;
  static constexpr int kAddressUnit = 16;  // Of a descriptor.

  using Input = std::conditional_t<std::is_same_v<Element, __half>, cute::half_t, cute::bfloat16_t>;
  using Shape = cute::Shape<cute::Int<kWarpgroupRows>, cute::Int<kWidth>, cute::Int<kStepDepth>>;
  using Instruction = decltype(gmma::ss_op_selector<Input, Input, float, Shape>());

  // Where a slice lies in shared memory, in units of kAddressUnit.
  struct Operands {
    uint32_t left;
    uint32_t right;
  };

  // In a cluster, the upper bits of an address name the block.
  __device__ static uint32_t Address(const char* shared) {
    constexpr uint32_t kBlockBytes = 256 * 1024;
    return cute::cast_smem_ptr_to_uint(shared) % kBlockBytes / kAddressUnit;
  }

  __device__ static uint64_t Descriptor(uint32_t address) {
    cute::GmmaDescriptor descriptor;
    descriptor.bitfield.layout_type_ = uint8_t(gmma::LayoutType::B128);
    descriptor.bitfield.stride_byte_offset_ = kSwizzleBytes / kAddressUnit;
    return descriptor.desc_ | address;
  }

  template <int... kEach>
  __device__ __forceinline__ static void Step(uint32_t left, uint32_t right, bool is_first,
                                              Sums<kWidth>& sums,
                                              std::integer_sequence<int, kEach...>) {
    Instruction::fma(Descriptor(left), Descriptor(right),
                     sums.values[kEach / 4][kEach / 2 % 2][kEach % 2]...,
                     is_first ? gmma::ScaleOut::Zero : gmma::ScaleOut::One);
  }

  template <typename Meanwhile>
  __device__ __forceinline__ static void MultiplySlice(Operands operands, bool is_first,
                                                       Sums<kWidth>& sums, Meanwhile meanwhile) {
    cute::warpgroup_arrive();
#pragma unroll
    for (int depth = 0; depth < kSliceDepth; depth += kStepDepth) {
      const uint32_t offset = depth * kElementBytes / kAddressUnit;
      Step(operands.left + offset, operands.right + offset, is_first && depth == 0, sums,
           std::make_integer_sequence<int, kWidth / 2>());
      if (depth == kStepDepth) meanwhile();
    }
    cute::warpgroup_commit_batch();
  }

  const Plan& plan_;
  RingPlace place_;
  const int warpgroup_;
};

}  // namespace sortilege::linear
