// A row as cuda/select reads it, whose levels are the keys of its elements.
#pragma once

#include <cstdint>
#include <type_traits>

#include "cuda/select/row.cuh"
#include "cuda/sort/stable/tie_order.cuh"

namespace sortilege::sort::stable {

template <typename Bits>
using FloatLike = Packed<std::conditional_t<sizeof(Bits) == sizeof(float), float, __nv_bfloat16>>;

// The format of what has already been turned into keys.
template <typename Bits>
struct Keys : FloatLike<Bits> {
  using Base = FloatLike<Bits>;

  static constexpr uint32_t kAbsent = 0;
  static constexpr uint32_t kUsualSpread = 8 * Base::kOctave;

  __device__ static uint32_t Level(uint32_t key) { return key; }
  __device__ static uint32_t BitsOf(uint32_t level) { return level; }
  __device__ static uint32_t Higher(uint32_t highest, uint32_t word) {
    return Base::MaxOfBits(highest, word);
  }
  __device__ static uint32_t AtLeast(uint32_t word, uint32_t least) {
    return Base::kIsSingle ? -uint32_t{word >= least} : __vcmpgeu2(word, least);
  }
};

// Each way to read a select::Row is hidden by one that converts what it reads.
template <typename Bits, int kBlocks = 1>
class KeyRow : public select::Row<Keys<Bits>, kBlocks> {
  using Base = select::Row<Keys<Bits>, kBlocks>;

 public:
  using Vector = typename Base::Vector;

  __device__ KeyRow(const Bits* elements, int length, const TieOrder& order)
      : Base(elements, length), order_(order) {}

  __device__ uint32_t BitsAt(int index) const {
    return uint32_t(index) < this->length() ? order_.KeyOf<Bits>(this->elements()[index]) : 0;
  }
  __device__ uint32_t LevelAt(int index) const { return BitsAt(index); }

  __device__ Vector BodyVectorAt(int index) const {
    return Convert(Base::BodyVectorAt(index), HasVectorAt(index));
  }

  template <int kSteps>
  __device__ auto LoadBatch(int first_step) const {
    auto batch = Base::template LoadBatch<kSteps>(first_step);
    const int left = Afresh(this->length() - Base::kWidth - this->IndexAtStep(first_step));
#pragma unroll
    for (int i = 0; i < kSteps; ++i) batch[i] = Convert(batch[i], i * Base::kStepElements <= left);
    return batch;
  }

  template <typename Visit>
  __device__ void ForEachVector(Visit visit) const {
    Base::ForEachVector([&](int step, const Vector& vector) {
      visit(step, Convert(vector, HasVectorAt(this->IndexAtStep(step))));
    });
  }

  // Calls visit(key) for each of this thread's elements, so a key may also be 0.
  template <typename Visit>
  __device__ __forceinline__ void ForEachKey(Visit visit) const {
    const uint32_t edge = BitsAt(this->EdgeIndex());
    ForEachVector([&](int step, const Vector& vector) {
      if (!HasVectorAt(this->IndexAtStep(step))) return;
#pragma unroll
      for (int i = 0; i < Base::kWidth; ++i) visit(vector.BitsAt(i));
    });
    if (uint32_t(this->EdgeIndex()) < this->length()) visit(edge);
  }

 private:
  __device__ bool HasVectorAt(int index) const { return index <= this->length() - Base::kWidth; }

  __device__ Vector Convert(Vector vector, bool is_present) const {
    const uint32_t mask = Afresh(-uint32_t{is_present});  // A condition would become a branch.
#pragma unroll
    for (uint32_t& word : vector.words) word = order_.KeysOf<Bits>(word) & mask;
    return vector;
  }

  const TieOrder& order_;
};

}  // namespace sortilege::sort::stable
