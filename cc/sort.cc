#include "cc/sort.h"

#include <pybind11/stl.h>

#include <algorithm>
#include <tuple>
#include <vector>

#include "cc/sort_buffers.h"
#include "cc/tensor.h"
#include "cuda/sort/plan.h"
#include "cuda/sort/sort.h"
#include "cuda/sort/transpose.h"

namespace sortilege {
namespace {

namespace py = pybind11;
using namespace py::literals;

// A plan, with what it was made for.
struct SortPlan {
  SortPlan(int length, int element_bytes, int multiprocessors, int least_size, int64_t rows)
      : length(length), element_bytes(element_bytes) {
    Require(length >= 1 && (element_bytes == 2 || element_bytes == 4), "a row of 16 or 32 bits");
    Require(multiprocessors >= 1, "a multiprocessor");
    Require(least_size >= 0 && least_size <= int(sort::Size::kWide), "a size of block");
    plan = sort::MakePlan(length, element_bytes, multiprocessors, sort::Size(least_size), rows);
    scratch_bytes = sort::ScratchBytes(plan, length);
  }

  // For tests: it differs wherever other kernels run, or run another way.
  auto Kind() const {
    return std::tuple(int(plan.method), int(plan.size), int(plan.tile_size), plan.sample_blocks,
                      plan.tiles > sort::Wide::kSectionTiles, plan.row_parts);
  }

  // For tests and benchmarks, which build data against the sample.
  std::vector<uint32_t> SampledIndices() const {
    std::vector<uint32_t> indices(sort::CountSamples(plan));
    for (size_t i = 0; i < indices.size(); ++i) indices[i] = sort::SampledIndex(plan, length, i);
    return indices;
  }

  int length;
  int element_bytes;
  sort::Plan plan;
  int64_t scratch_bytes;
};

void RunSort(const SortPlan& planned, py::handle rows_tensor, py::handle out_tensor,
             bool is_descending, py::handle scratch, py::handle detours) {
  const TensorView rows(rows_tensor);
  const TensorView out(out_tensor);
  const int64_t elements = CountElements(rows);
  Require(elements % planned.length == 0 && ElementBytes(rows.dtype()) == planned.element_bytes,
          "rows that suit the plan");
  Require(planned.plan.spare_keys == 0 || elements <= planned.plan.spare_keys,
          "no more rows than were planned for");
  Require(CountElements(out) == elements && out.dtype() == rows.dtype() &&
              out.device() == rows.device(),
          "an output like the input");
  sort::SortArguments arguments = {rows.data(),    out.data(),
                                   rows.dtype(),   elements / planned.length,
                                   planned.length, is_descending};
  arguments.scratch = ScratchOf(scratch, planned.scratch_bytes, rows.device());
  arguments.detours = DetoursOf(detours, rows.device());
  const DeviceScope device(rows.device());
  device.Launch([&](cudaStream_t stream) { return sort::Sort(arguments, planned.plan, stream); });
}

// Copies into a contiguous target of the same shape, if the source is a batch of transposed
// matrices.
bool CopyIfTransposed(py::handle source_tensor, py::handle target_tensor) {
  const TensorView source(source_tensor);
  const TensorView target(target_tensor);
  Require(source.rank() == target.rank() && source.dtype() == target.dtype() &&
              source.device() == target.device(),
          "a target like the source");
  sort::stable::RowStarts from = {}, to = {};
  for (int axis = source.rank() - 1; axis >= 0; --axis) {
    Require(source.size(axis) == target.size(axis) && source.size(axis) >= 1,
            "a target like the source");
    AddOuterAxis(source, axis, from);
    AddOuterAxis(target, axis, to);
  }
  if (from.count < 2 || from.count > 3 || to.count != 1 || to.axes[0].stride != 1) return false;

  // The kernel gives each matrix a block, so tiny ones could be too many for a grid.
  constexpr int kLeastElements = 512;
  const auto down = from.axes[0], across = from.axes[1], batch = from.axes[2];
  if (across.stride >= down.stride || down.size * across.size < kLeastElements) return false;
  const sort::Transposition transposition = {source.data(),
                                             target.data(),
                                             ElementBytes(source.dtype()),
                                             std::max<int64_t>(batch.size, 1),
                                             down.size,
                                             across.size,
                                             batch.stride,
                                             down.stride,
                                             across.stride};
  DeviceScope(source.device()).Launch([&](cudaStream_t stream) {
    return sort::Transpose(transposition, stream);
  });
  return true;
}

}  // namespace

void BindSort(py::module_& module) {
  module.def("copy_if_transposed", &CopyIfTransposed, "source"_a, "target"_a);
  py::class_<SortPlan>(module, "SortPlan")
      .def(py::init<int, int, int, int, int64_t>(), "length"_a, "element_bytes"_a,
           "multiprocessors"_a, "least_size"_a = 0, "rows"_a = 1)
      .def_readonly("scratch_bytes", &SortPlan::scratch_bytes)
      .def("kind", &SortPlan::Kind)
      .def("sampled_indices", &SortPlan::SampledIndices)
      .def("run", &RunSort, "rows"_a, "out"_a, "descending"_a, "scratch"_a,
           "detours"_a = py::none());
}

}  // namespace sortilege
