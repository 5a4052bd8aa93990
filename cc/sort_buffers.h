// Checks and describes the tensors that both sorts are given.
#pragma once

#include <pybind11/pybind11.h>

#include <cstdint>

#include "cc/tensor.h"
#include "cuda/sort/carver.h"
#include "cuda/sort/stable/sort.h"

namespace sortilege {

// Of a tensor that has no gaps, in whatever order its axes lie.
inline int64_t CountElements(const TensorView& tensor) {
  int64_t count = 1;
  int64_t span = 1;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    count *= tensor.size(axis);
    span += (tensor.size(axis) - 1) * tensor.stride(axis);
  }
  Require(count == span, "tensors with no gaps");
  return count;
}

// An axis that follows on from the last counts as part of it, and one of size 1 not at all.
inline void AddOuterAxis(const TensorView& tensor, int axis, sort::stable::RowStarts& starts) {
  if (tensor.size(axis) == 1) return;
  if (starts.count != 0) {
    auto& last = starts.axes[starts.count - 1];
    if (tensor.stride(axis) == last.size * last.stride) {
      last.size *= tensor.size(axis);
      return;
    }
  }
  Require(starts.count < starts.kMaxAxes, "fewer axes");
  starts.axes[starts.count++] = {tensor.size(axis), tensor.stride(axis)};
}

// The memory of an int32 tensor that has at least that many bytes.
inline void* WordsOf(pybind11::handle tensor, int64_t bytes, int device) {
  const TensorView words(tensor);
  Require(words.dtype() == Dtype::kInt32 && words.device() == device &&
              CountElements(words) * int64_t{sizeof(int32_t)} >= bytes,
          "enough int32 words, on the input's device");
  return words.data();
}

inline void* ScratchOf(pybind11::handle tensor, int64_t bytes, int device) {
  if (bytes == 0) return nullptr;
  void* scratch = WordsOf(tensor, bytes, device);
  Require(uintptr_t(scratch) % sort::kScratchAlignment == 0, "aligned scratch");
  return scratch;
}

inline int32_t* DetoursOf(pybind11::handle tensor, int device) {
  return tensor.is_none() ? nullptr
                          : static_cast<int32_t*>(WordsOf(tensor, sizeof(int32_t), device));
}

}  // namespace sortilege
