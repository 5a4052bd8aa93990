// Cuts a sort's scratch into arrays.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sortilege::sort {

constexpr size_t kScratchAlignment = 256;

class Carver {
 public:
  // With a null `base`, it only counts bytes.
  explicit Carver(void* base) : base_(uintptr_t(base)) {}

  template <typename Item>
  void operator()(Item*& array, size_t count) {
    array = reinterpret_cast<Item*>(next());
    bytes_ += (count * sizeof(Item) + kScratchAlignment - 1) & -kScratchAlignment;
  }

  char* next() const { return reinterpret_cast<char*>(base_ + bytes_); }
  size_t bytes() const { return bytes_; }

 private:
  uintptr_t base_;
  size_t bytes_ = 0;
};

}  // namespace sortilege::sort
