// An *entry* is a key followed by its place in a short row, which breaks ties.
//
// Entries order as small positive floats do, which are compared in one instruction at either width.
#pragma once

#include <cstdint>
#include <cuda/std/bit>
#include <type_traits>

namespace sortilege::sort {

constexpr int kPlaceBits = 14;

template <typename Bits>
using Entry = std::conditional_t<sizeof(Bits) == sizeof(uint16_t), float, double>;

template <typename Bits>
using EntryWord = std::conditional_t<sizeof(Bits) == sizeof(uint16_t), uint32_t, uint64_t>;

template <typename Bits>
__device__ Entry<Bits> EntryOf(uint32_t key, uint32_t place) {
  return cuda::std::bit_cast<Entry<Bits>>(EntryWord<Bits>{key} << kPlaceBits | place);
}

template <typename Bits>
__device__ uint32_t PlaceOf(Entry<Bits> entry) {
  return cuda::std::bit_cast<EntryWord<Bits>>(entry) % (1 << kPlaceBits);
}

}  // namespace sortilege::sort
