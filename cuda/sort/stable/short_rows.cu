// Sorts rows that fit a block, in any layout. A team of threads reads a row, sorts its entries in
// a network, and writes the elements that those name.
//
// Where few are kept, it *prunes* the row first. The first k entries lie in the k groups whose own
// first entries come first, so two small networks do in place of one large one.

#include "cuda/common/load.cuh"
#include "cuda/sort/entry.cuh"
#include "cuda/sort/stable/job.cuh"
#include "cuda/sort/stable/network.cuh"

namespace sortilege::sort::stable {
namespace {

static_assert(kMaxNetworkLength <= 1 << kPlaceBits);

template <typename Bits, int kOwn, bool kPrunes>
class RowSorter {
  using Sorter = Network<Entry<Bits>, kPrunes ? kOwnGroups : kOwn>;
  using Shelf = typename Sorter::Shelf;

 public:
  // A shelf for each thread, and after all of those the elements as they came.
  static constexpr int kThreadBytes = sizeof(Shelf) + kOwn * sizeof(Bits);

  __device__ explicit RowSorter(const RowsJob& job)
      : job_(job),
        team_(job.network.team),
        teams_(blockDim.x / job.network.team),
        shelves_(&DynamicShared<Shelf>()),
        elements_(reinterpret_cast<Bits*>(shelves_ + blockDim.x)) {}

  __device__ __forceinline__ void Run() const {
    AwaitPredecessor();
    AdmitSuccessor();
    const Seat seat = {threadIdx.x / team_, threadIdx.x % team_};
    const Sorter network(shelves_, team_, blockDim.x);
    network.Sort(Read(seat), job_.kept);
    if constexpr (kPrunes) network.Sort(EntriesOfKeptGroups(seat, network), job_.kept);
    // Where the rows are interleaved, neighbouring threads write neighbouring rows.
    Write(job_.strides.output == 1 ? seat : Seat{threadIdx.x % teams_, threadIdx.x / teams_},
          network);
  }

 private:
  struct Seat {
    uint32_t team;  // Of the block's.
    uint32_t member;
  };

  __device__ int64_t RowOf(Seat seat) const { return int64_t{blockIdx.x} * teams_ + seat.team; }

  // Of a seat's first element.
  __device__ int64_t InputStartOf(Seat seat) const {
    return InputOffset<uint64_t>(job_, RowOf(seat), seat.member);
  }

  __device__ __forceinline__ typename Sorter::Own Read(Seat seat) const {
    const Elements<Bits> source(job_.source, InputStartOf(seat));
    const Bits* input = source.first;
    const int64_t step = team_ * source.step * job_.strides.input;
    // How many the thread has.
    const int count = RowOf(seat) < job_.rows ? (job_.length + team_ - 1 - seat.member) / team_ : 0;
    uint32_t elements[kOwn];
#pragma unroll
    for (int i = 0; i < kOwn; ++i, input = Afresh(input + step)) {
      elements[i] = LoadOr(i < count, input, 0);
    }

    typename Sorter::Own own;
    uint32_t place = seat.member;
#pragma unroll
    for (int i = 0; i < kOwn; ++i, place = Afresh(place + team_)) {
      ElementAt(seat, place) = elements[i];
      const Entry<Bits> entry = EntryAt(place, elements[i], i < count);
      Entry<Bits>& first = own.keys[kPrunes ? i % kOwnGroups : i];
      if (!kPrunes || i < kOwnGroups || entry < first) first = entry;
    }
    return own;
  }

  // Padding comes after all else.
  __device__ Entry<Bits> EntryAt(uint32_t place, uint32_t element, bool is_present) const {
    return EntryOf<Bits>(is_present ? job_.order.KeyOf<Bits>(element) : Bits(~0), place);
  }

  __device__ __forceinline__ typename Sorter::Own EntriesOfKeptGroups(Seat seat,
                                                                      const Sorter& network) const {
    const uint32_t groups = kOwnGroups * team_;  // Also the step between a group's places.
    typename Sorter::Own own;
#pragma unroll
    for (int i = 0; i < kOwnGroups; ++i) {
      const uint32_t number = i * team_ + seat.member;
      const uint32_t group =
          PlaceOf<Bits>(network.At(seat.team * team_, number / kGroupKeys)) % groups;
      const uint32_t place =
          number / kGroupKeys < job_.kept ? group + number % kGroupKeys * groups : kOwn * team_ - 1;
      own.keys[i] = EntryAt(place, ElementAt(seat, place),
                            number / kGroupKeys < job_.kept && place < job_.length);
    }
    __syncthreads();
    return own;
  }

  __device__ __forceinline__ void Write(Seat seat, const Sorter& network) const {
    if (RowOf(seat) >= job_.rows) return;
    const int64_t start = OutputStart(job_, RowOf(seat)) + seat.member * job_.strides.output;
    WriteOutput<Bits>(job_, start, [&](auto put) {
      constexpr int kAtOnce = 4;
      const int64_t step = team_ * job_.strides.output;
      int64_t offset = 0;
#pragma unroll 1
      for (int first = seat.member; first < job_.kept; first += kAtOnce * team_) {
        uint32_t indices[kAtOnce];
        Bits elements[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          const int rank = min(first + i * team_, job_.kept - 1);
          indices[i] = PlaceOf<Bits>(network.At(seat.team * team_, rank));
          elements[i] = ElementAt(seat, indices[i]);
        }
        if (job_.source.pairs) {
          const Pair* given = job_.source.pairs + RowOf(seat) * job_.length;
#pragma unroll
          for (uint32_t& index : indices) index = given[index].index;
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i, offset += step) {
          if (first + i * team_ < job_.kept) put(offset, elements[i], indices[i]);
        }
      }
    });
  }

  __device__ Bits& ElementAt(Seat seat, uint32_t place) const {
    return elements_[seat.team * team_ * kOwn + place];
  }

  const RowsJob& job_;
  const int team_;
  const int teams_;
  Shelf* const shelves_;
  Bits* const elements_;
};

template <typename Bits, int kOwn, bool kPrunes>
__global__ void __launch_bounds__(kThreads) SortShortRows(const __grid_constant__ RowsJob job) {
  RowSorter<Bits, kOwn, kPrunes>(job).Run();
}

template <typename Bits, int kOwn, bool kPrunes = false>
cudaError_t LaunchTeams(const RowsJob& job, cudaStream_t stream) {
  constexpr int kThreadBytes = RowSorter<Bits, kOwn, kPrunes>::kThreadBytes;
  const int blocks = (job.rows - 1) / (job.network.threads / job.network.team) + 1;
  return Launch<SortShortRows<Bits, kOwn, kPrunes>, char[kThreads * kThreadBytes]>(
      job, blocks, stream, job.network.threads, job.network.threads * kThreadBytes);
}

}  // namespace

cudaError_t LaunchShortRows(const RowsJob& job, cudaStream_t stream) {
  return WithBits(job, [&](auto bits) {
    using Bits = decltype(bits);
    if (job.network.prunes) return LaunchTeams<Bits, kManyNetworkKeys, true>(job, stream);
    return job.network.own_keys == kFewNetworkKeys
               ? LaunchTeams<Bits, kFewNetworkKeys>(job, stream)
               : LaunchTeams<Bits, kManyNetworkKeys>(job, stream);
  });
}

}  // namespace sortilege::sort::stable
