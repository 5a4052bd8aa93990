// Between the two passes over 16-bit elements, a word holds only a key's high byte and the low bits
// of its place in the source. That is half the memory traffic of a pair.
//
// The rest follows from where the word lies. The first pass leaves the row in *groups*: by low
// byte, and within that by *era*, which is the high bits of the place. Its tiles' states tell where
// each group ends, and it also *marks* the group in which each warp of the second pass starts.
#pragma once

#include <cstdint>
#include <cuda/std/bit>

#include "cuda/sort/stable/job.cuh"
#include "cuda/sort/stable/look_back.cuh"
#include "cuda/sort/stable/tile.cuh"

namespace sortilege::sort::stable {

template <int kOwn>
class Packing {
 public:
  __device__ Packing(const Job& job, const Part& tile)
      : job_(job),
        tile_(tile),
        era_bits_(cuda::std::bit_width(uint32_t(job.length - 1) >> kPackedPlaceBits)),
        first_tile_(size_t{tile.row} * job.radix.tiles.count) {}

  __device__ static uint32_t Pack(uint32_t key, uint32_t place) {
    return __byte_perm(place, key, kWordOfPlaceAndKey);
  }

  // For a thread of the first pass, whose tile has its keys of that digit from `start` to `end`.
  __device__ void Mark(uint32_t digit, uint32_t start, uint32_t end) const {
    const uint32_t group = digit << era_bits_ | tile_.first >> kPackedPlaceBits;
    for (uint32_t warp = (start + kWarpKeys - 1) / kWarpKeys; warp * kWarpKeys < end; ++warp) {
      Marks()[warp] = group;
    }
  }

  // For a warp of the second pass.
  template <typename AnyTile>
  __device__ __forceinline__ void Load(const AnyTile& own, uint32_t (&elements)[kOwn],
                                       uint32_t (&indices)[kOwn]) const {
    own.Load(job_.parts.radix.packed + tile_.start, indices);
    uint32_t groups[kOwn];
    FindGroups(own, groups);
    bool has_ties = false;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const uint32_t key = __byte_perm(groups[i] >> era_bits_, indices[i], kKeyOfGroupAndWord);
      indices[i] = __byte_perm(indices[i], groups[i] & ((1 << era_bits_) - 1), kPlaceOfWordAndEra);
      elements[i] = job_.order.BitsOf<uint16_t>(key);
      has_ties |= job_.order.IsTie<uint16_t>(elements[i]);
    }

    // What the keys cannot tell is read again from the source.
    const int64_t row_start = tile_.start - tile_.first;
    if (job_.source.pairs) {
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        const Pair pair = job_.source.pairs[row_start + (own.Has(i) ? indices[i] : 0)];
        elements[i] = pair.element;
        indices[i] = pair.index;
      }
    } else if (LanesWhere(has_ties) != 0) {
      Report(job_, Detour::kTieReadAgain);
      const uint16_t* source = From(static_cast<const uint16_t*>(job_.source.elements), row_start);
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        const bool is_read = own.Has(i) && job_.order.IsTie<uint16_t>(Afresh(elements[i]));
        elements[i] = LoadOr(is_read, source + indices[i], elements[i]);
      }
    }
  }

 private:
  // Selectors of bytes.
  static constexpr uint32_t kWordOfPlaceAndKey = 0x5210;
  static constexpr uint32_t kKeyOfGroupAndWord = 0x1170;
  static constexpr uint32_t kPlaceOfWordAndEra = 0x4210;

  static constexpr int kPackedPlaceBits = 24;
  static constexpr uint32_t kWarpKeys = kOwn * kWarpLanes;
  static constexpr int kEraTiles = (1 << kPackedPlaceBits) / (kOwn * kThreads);

  __device__ uint32_t* Marks() const { return job_.parts.radix.marks + first_tile_ * kWarps; }

  // By a binary search between this warp's mark and the next. In a long row those are mostly equal.
  template <typename AnyTile>
  __device__ __forceinline__ void FindGroups(const AnyTile& own, uint32_t (&groups)[kOwn]) const {
    const uint32_t warp = tile_.number * kWarps + Warp();
    const auto mark_of = [&](uint32_t warp) {
      return Uniform(
          LoadOr(warp * kWarpKeys < job_.length, Marks() + warp, (kRadix << era_bits_) - 1));
    };
    const uint32_t first = mark_of(warp);
    const uint32_t last = mark_of(warp + 1);
#pragma unroll
    for (uint32_t& group : groups) group = first;
    const uint32_t* states = From(job_.parts.radix.tile_states[0], first_tile_ * kRadix);
#pragma unroll 1
    for (uint32_t step = cuda::std::bit_floor(last - first); step > 0; step /= 2) {
      Report(job_, Detour::kGroupSearch);
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        const uint32_t passed = min(groups[i] + step - 1, last);
        const int eras = (passed & ((1 << era_bits_) - 1)) + 1;
        const int tile = min(eras * kEraTiles, job_.radix.tiles.count) - 1;
        const uint32_t end =
            LookBack::EndIn(__ldca(states + tile * kRadix + (passed >> era_bits_)));
        if (end <= tile_.first + uint32_t(own.PlaceOf(i))) groups[i] += step;
      }
    }
  }

  const Job& job_;
  const Part& tile_;
  const int era_bits_;
  const size_t first_tile_;  // Of the row.
};

}  // namespace sortilege::sort::stable
