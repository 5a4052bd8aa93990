#include "cc/stable_sort.h"

#include <pybind11/stl.h>

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "cc/sort_buffers.h"
#include "cc/tensor.h"
#include "cuda/sort/stable/sort.h"

namespace sortilege {
namespace {

namespace py = pybind11;
namespace stable = sort::stable;
using namespace py::literals;

Dtype DtypeNamed(const std::string& name) {
  const std::map<std::string, Dtype> dtypes = {{"torch.float32", Dtype::kFloat32},
                                               {"torch.float16", Dtype::kFloat16},
                                               {"torch.bfloat16", Dtype::kBfloat16},
                                               {"torch.int32", Dtype::kInt32}};
  Require(dtypes.count(name) != 0, "float32, float16, bfloat16 or int32");
  return dtypes.at(name);
}

// A plan, with what it was made for.
class StableSortPlan {
 public:
  StableSortPlan(py::handle dtype, int64_t rows, int length, int kept, bool wants_order,
                 bool wants_indices, bool is_strided, int multiprocessors)
      : problem_{DtypeNamed(py::str(dtype)),
                 rows,
                 length,
                 kept,
                 wants_order,
                 wants_indices,
                 is_strided} {
    Require(rows >= 1 && kept >= 1 && kept <= length, "some elements to keep");
    Require(wants_indices || kept == length, "indices, unless all are kept");
    Require(multiprocessors >= 1, "a multiprocessor");
    plan_ = stable::MakePlan(problem_, multiprocessors);
    stable::Scratch unused;
    scratch_bytes_ = stable::LayOutScratch(problem_, plan_, nullptr, &unused);
  }

  int64_t scratch_bytes() const { return scratch_bytes_; }
  bool TakesAnyLayout() const { return stable::TakesAnyLayout(plan_); }
  bool SuitsValueSort() const { return stable::SuitsValueSort(problem_); }

  // For tests: it differs wherever other kernels run, or run another way.
  auto Kind() const {
    return std::tuple(int(plan_.selection), int(plan_.ordering), plan_.selection_chunks.count > 1,
                      plan_.network.own_keys, plan_.network.prunes, plan_.radix.tiles.keys,
                      plan_.ranks, plan_.rows_at_once < problem_.rows);
  }

  // For tests, which build data against the sample.
  std::vector<uint32_t> SampledIndices() const {
    std::vector<uint32_t> indices(plan_.sample.samples);
    for (size_t i = 0; i < indices.size(); ++i) {
      indices[i] = stable::SampledIndex(plan_.sample, problem_.length, i);
    }
    return indices;
  }

  void Run(py::handle input_tensor, py::handle values, py::handle indices, int64_t input_stride,
           int64_t output_stride, bool is_descending, py::handle scratch,
           py::handle detours) const {
    const TensorView input(input_tensor);
    const int device = input.device();
    const auto data_of = [&](const TensorView& tensor, Dtype dtype, int length) {
      const int64_t count = CountElements(tensor);
      Require(tensor.dtype() == dtype && tensor.device() == device && count % length == 0 &&
                  count / length == problem_.rows,
              "tensors that suit the plan");
      return tensor.data();
    };
    for (const int64_t stride : {input_stride, output_stride}) {
      Require(stride == 1 || (stride > 1 && problem_.rows % stride == 0 && TakesAnyLayout()),
              "strides that suit the plan");
    }
    Require(problem_.wants_indices ? !indices.is_none() : indices.is_none() && !values.is_none(),
            "the outputs that were planned for");
    const stable::Arguments arguments = {
        data_of(input, problem_.dtype, problem_.length),
        values.is_none() ? nullptr : data_of(TensorView(values), problem_.dtype, problem_.kept),
        static_cast<int64_t*>(indices.is_none()
                                  ? nullptr
                                  : data_of(TensorView(indices), Dtype::kInt64, problem_.kept)),
        {input_stride, output_stride},
        is_descending,
        ScratchOf(scratch, scratch_bytes_, device),
        DetoursOf(detours, device)};
    DeviceScope(device).Launch(
        [&](cudaStream_t stream) { return stable::Sort(problem_, plan_, arguments, stream); });
  }

 private:
  stable::Problem problem_;
  stable::Plan plan_;
  int64_t scratch_bytes_;
};

}  // namespace

void BindStableSort(py::module_& module) {
  py::class_<StableSortPlan>(module, "StableSortPlan")
      .def(py::init<py::handle, int64_t, int, int, bool, bool, bool, int>(), "dtype"_a, "rows"_a,
           "length"_a, "kept"_a, "wants_order"_a, "wants_indices"_a, "is_strided"_a,
           "multiprocessors"_a)
      .def_property_readonly("scratch_bytes", &StableSortPlan::scratch_bytes)
      .def_property_readonly("takes_any_layout", &StableSortPlan::TakesAnyLayout)
      .def_property_readonly("suits_value_sort", &StableSortPlan::SuitsValueSort)
      .def("kind", &StableSortPlan::Kind)
      .def("sampled_indices", &StableSortPlan::SampledIndices)
      .def("run", &StableSortPlan::Run, "x"_a, "values"_a, "indices"_a, "input_stride"_a,
           "output_stride"_a, "descending"_a, "scratch"_a, "detours"_a = py::none());
}

}  // namespace sortilege
