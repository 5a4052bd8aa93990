#include "cc/sort.h"

#include <pybind11/stl.h>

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
  SortPlan(int length, int element_bytes, int multiprocessors, int least_size)
      : length(length), element_bytes(element_bytes) {
    Require(length >= 1 && (element_bytes == 2 || element_bytes == 4), "a row of 16 or 32 bits");
    Require(multiprocessors >= 1, "a multiprocessor");
    Require(least_size >= 0 && least_size <= int(sort::Size::kWide), "a size of block");
    plan = sort::MakePlan(length, element_bytes, multiprocessors, sort::Size(least_size));
    scratch_bytes = sort::ScratchBytes(plan, length);
  }

  // For tests: it differs wherever other kernels run, or run another way.
  auto Kind() const {
    return std::tuple(int(plan.method), int(plan.size), int(plan.tile_size), plan.sample_blocks,
                      plan.tiles > sort::Wide::kSectionTiles);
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

void RequireAlike(const TensorView& input, const TensorView& out) {
  Require(CountElements(out) == CountElements(input) && out.dtype() == input.dtype() &&
              out.device() == input.device(),
          "an output like the input");
}

void RunSort(const SortPlan& planned, py::handle rows_tensor, py::handle out_tensor,
             bool is_descending, py::handle scratch, py::handle detours) {
  const TensorView rows(rows_tensor);
  const TensorView out(out_tensor);
  const int64_t elements = CountElements(rows);
  Require(elements % planned.length == 0 && ElementBytes(rows.dtype()) == planned.element_bytes,
          "rows that suit the plan");
  RequireAlike(rows, out);
  sort::SortArguments arguments = {rows.data(),    out.data(),
                                   rows.dtype(),   elements / planned.length,
                                   planned.length, is_descending};
  arguments.scratch = ScratchOf(scratch, planned.scratch_bytes, rows.device());
  arguments.detours = DetoursOf(detours, rows.device());
  const DeviceScope device(rows.device());
  device.Launch([&](cudaStream_t stream) { return sort::Sort(arguments, planned.plan, stream); });
}

void RunTranspose(py::handle input_tensor, py::handle out_tensor, int64_t height, int64_t width) {
  const TensorView input(input_tensor);
  const TensorView out(out_tensor);
  const int64_t elements = CountElements(input);
  Require(
      height >= 1 && width >= 1 && elements / height >= width && elements % (height * width) == 0,
      "whole matrices");
  RequireAlike(input, out);
  const sort::Transposition transposition = {
      input.data(), out.data(), ElementBytes(input.dtype()), elements / height / width,
      height,       width};
  DeviceScope(input.device()).Launch([&](cudaStream_t stream) {
    return sort::Transpose(transposition, stream);
  });
}

}  // namespace

void BindSort(py::module_& module) {
  module.def("transpose", &RunTranspose, "x"_a, "out"_a, "height"_a, "width"_a);
  py::class_<SortPlan>(module, "SortPlan")
      .def(py::init<int, int, int, int>(), "length"_a, "element_bytes"_a, "multiprocessors"_a,
           "least_size"_a = 0)
      .def_readonly("scratch_bytes", &SortPlan::scratch_bytes)
      .def("kind", &SortPlan::Kind)
      .def("sampled_indices", &SortPlan::SampledIndices)
      .def("run", &RunSort, "rows"_a, "out"_a, "descending"_a, "scratch"_a,
           "detours"_a = py::none());
}

}  // namespace sortilege
