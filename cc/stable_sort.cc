#include "cc/stable_sort.h"

#include <pybind11/stl.h>

#include <algorithm>
#include <array>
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

// Of the rows along `dim` of the input, in the order that the output has them.
stable::RowStarts FindRowStarts(const TensorView& input, const TensorView& output, int dim) {
  std::array<int, stable::RowStarts::kMaxAxes> order;
  size_t axes = 0;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (axis == dim) continue;
    Require(input.size(axis) == output.size(axis), "tensors with the same rows");
    if (input.size(axis) <= 1) continue;
    Require(axes < order.size(), "fewer rows");
    order[axes++] = axis;
  }
  if (axes == 0) return stable::WholeRows(1, input.size(dim));
  std::sort(order.begin(), order.begin() + axes,
            [&](int a, int b) { return output.stride(a) < output.stride(b); });

  stable::RowStarts starts = {};
  for (size_t i = 0; i < axes; ++i) AddOuterAxis(input, order[i], starts);
  return starts;
}

// What an allocator makes, or None if there is no allocator.
py::object New(const py::object& allocator) {
  if (allocator.is_none()) return allocator;
  PyObject* const tensor = PyObject_CallNoArgs(allocator.ptr());  // Sooner than by pybind11.
  if (tensor == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(tensor);
}

void* DataOf(py::handle tensor) { return tensor.is_none() ? nullptr : TensorView(tensor).data(); }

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
  bool CanSkipBetweenRows() const { return stable::CanSkipBetweenRows(plan_); }
  bool CanInterleaveResults() const { return stable::CanInterleaveResults(plan_); }
  bool SuitsValueSort() const { return stable::SuitsValueSort(problem_, plan_.multiprocessors); }

  // For tests: it differs wherever other kernels run, or run another way.
  auto Kind() const {
    return std::tuple(int(plan_.selection), int(plan_.ordering), plan_.selection_chunks.count > 1,
                      plan_.network.own_keys, plan_.network.prunes, plan_.radix.tiles.keys,
                      plan_.rows_at_once < problem_.rows);
  }

  // For tests, which build data against the sample.
  std::vector<uint32_t> SampledIndices() const {
    std::vector<uint32_t> indices(plan_.sample.samples);
    for (size_t i = 0; i < indices.size(); ++i) {
      indices[i] = stable::SampledIndex(plan_.sample, problem_.length, i);
    }
    return indices;
  }

  void Run(py::handle input, py::handle values, py::handle indices, int dim, bool is_descending,
           py::handle scratch, py::handle detours) const {
    Launch(Checked(input, values, indices, dim, is_descending, scratch, detours));
  }

  // A function that sorts its first argument into new values and indices, and returns them. Only
  // the tensors given here are checked: its argument has to fill memory as the input does, and
  // allocator(model) has to make tensors like each of the others.
  py::cpp_function Bind(py::handle input, py::handle values, py::handle indices, int dim,
                        bool is_descending, py::handle scratch, py::function allocator) const {
    const Call model_call =
        Checked(input, values, indices, dim, is_descending, scratch, py::none());
    const auto like = [&](py::handle model) -> py::object {
      return model.is_none() ? py::none() : allocator(model);
    };
    const py::object new_values = like(values), new_indices = like(indices);
    const py::object new_scratch = like(scratch);
    return py::cpp_function([=, plan = *this](py::handle input, const py::args&) {
      const py::object values = New(new_values), indices = New(new_indices);
      const py::object scratch = New(new_scratch);
      Call call = model_call;
      call.arguments.input = DataOf(input);
      call.arguments.values = DataOf(values);
      call.arguments.indices = static_cast<int64_t*>(DataOf(indices));
      call.arguments.scratch = DataOf(scratch);
      plan.Launch(call);
      return py::make_tuple(values, indices);
    });
  }

 private:
  struct Call {
    int device;
    stable::Arguments arguments;
  };

  // The outputs have the same strides, and no gaps.
  Call Checked(py::handle input_tensor, py::handle values, py::handle indices, int dim,
               bool is_descending, py::handle scratch, py::handle detours) const {
    Require(problem_.wants_indices ? !indices.is_none() : indices.is_none() && !values.is_none(),
            "the outputs that were planned for");
    const TensorView input = TensorView(input_tensor).WithAnAxis();
    const py::handle output_tensor = indices.is_none() ? values : indices;
    const TensorView output = TensorView(output_tensor).WithAnAxis();
    const int device = input.device();
    if (dim < 0) dim += input.rank();
    Require(input.dtype() == problem_.dtype && output.rank() == input.rank() && dim >= 0 &&
                dim < input.rank() && input.size(dim) == problem_.length &&
                output.size(dim) == problem_.kept,
            "an input that suits the plan");
    const auto data_of = [&](py::handle tensor, Dtype dtype) -> void* {
      if (tensor.is_none()) return nullptr;
      const TensorView view = tensor.is(output_tensor) ? output : TensorView(tensor);
      Require(view.dtype() == dtype && view.device() == device &&
                  CountElements(view) == problem_.rows * problem_.kept,
              "outputs that suit the plan");
      return view.data();
    };

    const stable::Strides strides = {problem_.length == 1 ? 1 : input.stride(dim),
                                     problem_.kept == 1 ? 1 : output.stride(dim)};
    const stable::RowStarts starts = FindRowStarts(input, output, dim);
    const bool are_adjacent = starts.count == 1 && starts.axes[0].stride == problem_.length;
    const bool can_read = strides.input == 1 && (are_adjacent || CanSkipBetweenRows());
    const bool can_write = strides.output == 1 || CanInterleaveResults();
    const bool suits_plan = TakesAnyLayout() || (can_read && can_write);
    Require(suits_plan && strides.output >= 1 && problem_.rows % strides.output == 0,
            "strides that suit the plan");
    const stable::Arguments arguments = {input.data(),
                                         data_of(values, problem_.dtype),
                                         static_cast<int64_t*>(data_of(indices, Dtype::kInt64)),
                                         strides,
                                         starts,
                                         is_descending,
                                         ScratchOf(scratch, scratch_bytes_, device),
                                         DetoursOf(detours, device)};
    return {device, arguments};
  }

  void Launch(const Call& call) const {
    DeviceScope(call.device).Launch([&](cudaStream_t stream) {
      return stable::Sort(problem_, plan_, call.arguments, stream);
    });
  }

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
      .def_property_readonly("can_skip_between_rows", &StableSortPlan::CanSkipBetweenRows)
      .def_property_readonly("can_interleave_results", &StableSortPlan::CanInterleaveResults)
      .def_property_readonly("suits_value_sort", &StableSortPlan::SuitsValueSort)
      .def("kind", &StableSortPlan::Kind)
      .def("sampled_indices", &StableSortPlan::SampledIndices)
      .def("bind", &StableSortPlan::Bind, "x"_a, "values"_a, "indices"_a, "dim"_a, "descending"_a,
           "scratch"_a, "allocator"_a)
      .def("run", &StableSortPlan::Run, "x"_a, "values"_a, "indices"_a, "dim"_a, "descending"_a,
           "scratch"_a, "detours"_a = py::none());
}

}  // namespace sortilege
