// The element types that kernels take.
#pragma once

namespace sortilege {

enum class Dtype { kFloat32, kFloat16, kBfloat16, kInt32, kInt64 };

constexpr int ElementBytes(Dtype dtype) {
  if (dtype == Dtype::kInt64) return 8;
  return dtype == Dtype::kFloat16 || dtype == Dtype::kBfloat16 ? 2 : 4;
}

}  // namespace sortilege
