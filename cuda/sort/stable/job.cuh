// What each kernel of a stable sort is given, and the functions that launch them.
#pragma once

#include <cstdint>

#include "cuda/common/cluster.cuh"
#include "cuda/common/load.cuh"
#include "cuda/sort/launch.cuh"
#include "cuda/sort/stable/plan.h"
#include "cuda/sort/stable/sort.h"
#include "cuda/sort/stable/tie_order.cuh"

namespace sortilege::sort::stable {

struct Job : Problem, Plan {
  TieOrder order;
  Items source;
  Items sink;
  int64_t* indices;  // Only for the last kernel, whose sink has no pairs.
  Strides strides;
  int32_t* detours;
  int pass;
  const uint32_t* is_needed;  // For a radix sort that only stands by.
  Scratch parts;
};

// For the kernels that read rows where they lie.
struct RowsJob : Job {
  RowStarts starts;
};

// After AwaitPredecessor.
__device__ inline bool IsCalledOff(const Job& job) {
  return job.is_needed && Uniform(*job.is_needed) == 0;
}

// The compiler would otherwise add `start` anew, in 64 bits, at each use.
template <typename Item>
__device__ Item* From(Item* array, int64_t start) {
  return reinterpret_cast<Item*>(AfreshWide(int64_t(array + start)));
}

__device__ inline void StorePairIf(bool condition, void* address, uint32_t first, uint32_t second) {
  StoreIf(condition, static_cast<float2*>(address),
          {__uint_as_float(first), __uint_as_float(second)});
}

// Of the element at that place in a row. The unsigned type has to hold the count of rows.
template <typename Number>
__device__ int64_t InputOffset(const RowsJob& job, Number row, uint32_t place) {
  const RowStarts::Axis* axis = job.starts.axes;
  int64_t offset = place * job.strides.input;
#pragma unroll 1
  for (int inner = 1; inner < job.starts.count; ++inner, ++axis) {
    const Number size = axis->size;
    const Number outer = row / size;
    offset += (row - outer * size) * axis->stride;
    row = outer;
  }
  return offset + row * axis->stride;
}

// Of a row's first result.
__device__ inline int64_t OutputStart(const Job& job, int64_t row) {
  const int64_t stride = job.strides.output;
  const int64_t outer = stride == 1 ? row : row / stride;
  return row + outer * (job.kept - 1) * stride;
}

// Calls write(put), where put(place, element, index) writes the job's elements, its indices or
// both. The places count from `start`.
template <typename Bits, typename Write>
__device__ __forceinline__ void WriteOutput(const Job& job, int64_t start, Write write) {
  Bits* const elements = From(static_cast<Bits*>(job.sink.elements), start);
  int64_t* const indices = From(job.indices, start);
  write([&](auto place, Bits element, uint32_t index) {
    StoreIf(job.sink.elements, elements + place, element);
    StorePairIf(job.indices, indices + place, index, 0);
  });
}

// The same, for a job whose sink may be pairs.
template <typename Bits, typename Write>
__device__ __forceinline__ void WriteToSink(const Job& job, int64_t start, Write write) {
  if (!job.sink.pairs) return WriteOutput<Bits>(job, start, write);
  Pair* const pairs = From(job.sink.pairs, start);
  write([&](auto place, Bits element, uint32_t index) {
    StorePairIf(true, pairs + place, element, index);
  });
}

// The elements of items in either form.
template <typename Bits>
struct Elements {
  __device__ Elements(const Items& items, int64_t start)
      : first(items.pairs ? reinterpret_cast<const Bits*>(items.pairs + start)
                          : static_cast<const Bits*>(items.elements) + start),
        step(items.pairs ? sizeof(Pair) / sizeof(Bits) : 1) {}

  const Bits* first;
  int step;
};

// The part of a row that a block has.
struct Part {
  __device__ Part(const Job& job, Cut cut, uint32_t block)
      : row(block / cut.count),
        number(block % cut.count),
        first(number * cut.keys),
        count(min(cut.keys, job.length - first)),
        start(int64_t{row} * job.length + first) {}

  template <typename Bits>
  __device__ const Bits* ElementsIn(const Items& items) const {
    return static_cast<const Bits*>(items.elements) + start;
  }

  uint32_t row;
  int number;  // In the row.
  int first;   // Its place there.
  int count;
  int64_t start;  // Among the elements of all the rows.
};

// For tests.
__device__ inline void Report(const Job& job, Detour detour) {
  if (job.detours && threadIdx.x == 0) atomicOr(job.detours, int32_t(detour));
}

// Returns use(bits), with a value of the unsigned integer that is as wide as an element.
template <typename Use>
cudaError_t WithBits(const Job& job, Use use) {
  return ElementBytes(job.dtype) == sizeof(uint16_t) ? use(uint16_t()) : use(uint32_t());
}

// Each is in the file of its name.
cudaError_t LaunchClear(const Job& job, Zeros zeros, cudaStream_t stream);
cudaError_t LaunchSample(const Job& job, cudaStream_t stream);
cudaError_t LaunchRanking(const Job& job, cudaStream_t stream);
cudaError_t LaunchShortRows(const RowsJob& job, cudaStream_t stream);
cudaError_t LaunchDigitCounts(const Job& job, cudaStream_t stream);
cudaError_t LaunchRadixPass(const Job& job, cudaStream_t stream);
cudaError_t LaunchSplits(const Job& job, cudaStream_t stream);
cudaError_t LaunchLeaves(const Job& job, cudaStream_t stream);
cudaError_t LaunchClusterSelection(const RowsJob& job, cudaStream_t stream);
cudaError_t LaunchGridSelection(const Job& job, cudaStream_t stream);

}  // namespace sortilege::sort::stable
