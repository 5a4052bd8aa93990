// The floor for any op: a kernel that reads its input and does nothing else.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace sortilege::bench {

// `data` is aligned to 16 bytes, and a partial vector at its end is left out. `sink` may be
// written.
cudaError_t Read(const void* data, int64_t bytes, uint32_t* sink, cudaStream_t stream);

}  // namespace sortilege::bench
