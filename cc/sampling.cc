#include "cc/sampling.h"

#include <cstdint>
#include <cstring>

#include "cc/tensor.h"
#include "cuda/common/integers.h"
#include "cuda/common/row_copy.h"
#include "cuda/sampling/renormalise.h"
#include "cuda/sampling/sample.h"

namespace sortilege {
namespace {

namespace py = pybind11;
using sampling::RowOutput;
using sampling::RowParameter;
using sampling::SampleArguments;

// From an int, a float, a 0-d tensor, or a tensor with a value for each row.
RowParameter ToRowParameter(py::handle value, const TensorView& rows) {
  if (py::isinstance<py::int_>(value)) return {nullptr, 0, value.cast<int64_t>()};
  if (py::isinstance<py::float_>(value)) {
    const float real = value.cast<float>();
    uint32_t bits;
    std::memcpy(&bits, &real, sizeof(bits));
    return {nullptr, 0, bits, Dtype::kFloat32};
  }
  const TensorView tensor(value);
  Require(tensor.device() == rows.device() && ElementBytes(tensor.dtype()) >= 4,
          "float32, int32 or int64 parameters on the device of the input");
  Require(tensor.has_value_for_each(rows.size(0)),
          "parameters with one value, or one for each row");
  return {tensor.data(), tensor.rank() == 0 ? 0 : tensor.stride(0), 0, tensor.dtype()};
}

template <typename Value>
RowOutput<Value> ToRowOutput(py::handle value, const TensorView& rows, Dtype dtype) {
  const TensorView tensor(value);
  Require(tensor.device() == rows.device() && tensor.dtype() == dtype && tensor.rank() == 1 &&
              tensor.size(0) == rows.size(0),
          "outputs with one element for each row, on the device of the input");
  return {static_cast<Value*>(tensor.data()), tensor.stride(0)};
}

bool HasContiguousRows(const TensorView& matrix) {
  return matrix.rank() == 2 && (matrix.stride(1) == 1 || matrix.size(1) == 1);
}

bool IsWithinLimits(const TensorView& rows) {
  return rows.rank() == 2 && rows.size(0) <= sampling::kMaxRows && rows.size(1) >= 1 &&
         rows.size(1) <= sampling::kMaxVocabulary;
}

// `filters` is a Filters of py/sortilege/_sampling_types.py.
void SetInput(const TensorView& rows, const py::tuple& filters, SampleArguments& arguments) {
  Require(IsWithinLimits(rows), "a matrix, within the size limits");
  arguments.values = rows.data();
  arguments.dtype = rows.dtype();
  arguments.rows = rows.size(0);
  arguments.vocabulary = rows.size(1);
  arguments.row_stride = rows.stride(0);
  for (int i = 0; i < sampling::kFilterCount; ++i) {
    arguments.parameters[i] = ToRowParameter(filters[i], rows);
  }
  arguments.order = sampling::Order(filters[sampling::kFilterCount].cast<int>());
}

// `draw` is a Draw of the same file.
void SetDraw(const TensorView& rows, const py::tuple& draw, SampleArguments& arguments) {
  arguments.parameters[sampling::kSeed] = ToRowParameter(draw[0], rows);
  arguments.parameters[sampling::kOffset] = ToRowParameter(draw[1], rows);
  arguments.seed_is_shared = draw[2].cast<bool>();
  arguments.invalid_token = draw[3].cast<int64_t>();
  arguments.tokens_are_int32 = TensorView(draw[4]).has(Dtype::kInt32);
  const Dtype dtype = arguments.tokens_are_int32 ? Dtype::kInt32 : Dtype::kInt64;
  arguments.tokens = ToRowOutput<void>(draw[4], rows, dtype);
}

// `scores` is a Scores of the same file.
void SetScores(const TensorView& rows, const py::tuple& scores, SampleArguments& arguments) {
  arguments.parameters[sampling::kScoredToken] = ToRowParameter(scores[0], rows);
  arguments.logprobs = ToRowOutput<float>(scores[1], rows, Dtype::kFloat32);
  arguments.raw_logprobs = ToRowOutput<float>(scores[2], rows, Dtype::kFloat32);
}

void SetFiltered(const TensorView& rows, const TensorView& filtered, SampleArguments& arguments) {
  Require(HasContiguousRows(filtered) && filtered.device() == rows.device() &&
              filtered.dtype() == rows.dtype() && filtered.size(0) == rows.size(0) &&
              filtered.size(1) == rows.size(1),
          "an output of contiguous rows, like the input");
  arguments.filtered = {filtered.data(), filtered.stride(0)};
}

// Makes the input a copy with contiguous rows, and returns the tensor that holds it.
py::object CopyInput(py::handle rows_tensor, const DeviceScope& device,
                     SampleArguments& arguments) {
  const TensorView rows(rows_tensor);
  const int element_bytes = ElementBytes(arguments.dtype);
  Require(element_bytes <= 4, "an input of 16 or 32 bits");
  arguments.row_stride = RoundUp(arguments.vocabulary, kCopyVectorBytes / element_bytes);
  py::object memory = rows_tensor.attr("new_empty")(arguments.rows * arguments.row_stride);
  const RowCopy copy = {rows.data(), rows.stride(0), rows.stride(1), arguments.rows,
                        TensorView(memory).data()};
  arguments.values = copy.target;
  device.Launch([&](cudaStream_t stream) {
    return CopyRows({copy, {}, arguments.vocabulary, element_bytes}, stream);
  });
  return memory;
}

void RunSampler(py::handle rows_tensor, bool are_logits, const py::tuple& filters, py::object draw,
                py::object scores, py::handle filtered, py::handle routes, int cluster_blocks) {
  const TensorView rows(rows_tensor);
  Require(filtered.is_none() != (draw.is_none() && scores.is_none()),
          "either a draw or scores, or else an output to filter into");
  Require(are_logits || (scores.is_none() && filtered.is_none()), "logits to score or filter");

  SampleArguments arguments = {};
  arguments.are_logits = are_logits;
  SetInput(rows, filters, arguments);
  if (!draw.is_none()) SetDraw(rows, draw, arguments);
  if (!scores.is_none()) SetScores(rows, scores, arguments);
  if (!filtered.is_none()) SetFiltered(rows, TensorView(filtered), arguments);
  if (!routes.is_none()) {
    arguments.routes = ToRowOutput<int32_t>(routes, rows, Dtype::kInt32);
  }
  arguments.cluster_blocks = cluster_blocks;

  const DeviceScope device(rows.device());
  const bool needs_copy = arguments.rows != 0 && !HasContiguousRows(rows);
  const py::object copy = needs_copy ? CopyInput(rows_tensor, device, arguments) : py::object();
  device.Launch([&](cudaStream_t stream) { return sampling::Sample(arguments, stream); });
}

void RunRenormalise(py::handle rows_tensor, bool are_logarithms) {
  const TensorView rows(rows_tensor);
  Require(IsWithinLimits(rows) && HasContiguousRows(rows) &&
              (rows.size(0) == 1 || rows.stride(0) == rows.size(1)),
          "a contiguous matrix, within the size limits");
  Require(rows.has(Dtype::kFloat32) || (!are_logarithms && ElementBytes(rows.dtype()) == 2),
          "float32 logarithms, or probabilities");
  const sampling::FilteredRows filtered = {rows.data(), rows.dtype(), are_logarithms,
                                           int(rows.size(0)), int(rows.size(1))};
  DeviceScope(rows.device()).Launch([&](cudaStream_t stream) {
    return sampling::Renormalise(filtered, stream);
  });
}

}  // namespace

void BindSampling(py::module_& module) {
  module.attr("MAX_ROWS") = sampling::kMaxRows;
  module.attr("MAX_VOCABULARY") = sampling::kMaxVocabulary;
  module.def("renormalise", &RunRenormalise);
  module.def("run_sampler", &RunSampler, py::arg("rows"), py::arg("are_logits"), py::arg("filters"),
             py::arg("draw"), py::arg("scores"), py::arg("filtered"),
             py::arg("routes") = py::none(), py::arg("cluster_blocks") = 0);
}

}  // namespace sortilege
