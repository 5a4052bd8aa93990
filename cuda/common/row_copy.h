// Copies matrices of any strides into the aligned, contiguous rows that other kernels need.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace sortilege {

constexpr int kCopyVectorBytes = 16;

// The target is contiguous and starts at a whole vector. Its rows are padded with zeros to whole
// vectors. There is nothing to copy if `rows` is 0.
struct RowCopy {
  const void* source = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int rows = 0;
  void* target = nullptr;
};

// Two can share a launch, as a linear layer's factors do.
struct RowCopies {
  RowCopy first;
  RowCopy second;
  int length;         // Of a row. It is positive, as is at least one count of rows.
  int element_bytes;  // 2 or 4.
};

// One launch, on the current device.
cudaError_t CopyRows(const RowCopies& copies, cudaStream_t stream);

}  // namespace sortilege
