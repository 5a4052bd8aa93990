#pragma once

#include <cuda_runtime_api.h>

#define SORTILEGE_RETURN_IF_ERROR(call)                                       \
  do {                                                                        \
    if (const cudaError_t error = (call); error != cudaSuccess) return error; \
  } while (false)
