// Binds the linear layer's kernel. All axes of a tensor but the last are taken as one.

#include "cc/linear.h"

#include <pybind11/stl.h>

#include <optional>
#include <tuple>

#include "cc/tensor.h"
#include "cuda/common/integers.h"
#include "cuda/common/row_copy.h"
#include "cuda/linear/linear.h"

namespace sortilege {
namespace {

namespace py = pybind11;

constexpr int kAlignment = linear::kAlignmentBytes / linear::kElementBytes;
static_assert(linear::kAlignmentBytes == kCopyVectorBytes);

struct Matrix {
  int64_t rows = 1;
  int64_t row_stride = 0;
  int64_t columns;
  int64_t column_stride;
  bool is_even = true;  // One stride leads from each row to the next.

  explicit Matrix(const TensorView& tensor) {
    Require(tensor.rank() >= 1, "tensors with an axis");
    const int last = tensor.rank() - 1;
    columns = tensor.size(last);
    column_stride = columns == 1 ? 1 : tensor.stride(last);
    for (int axis = last - 1; axis >= 0; --axis) {
      if (tensor.size(axis) == 1) continue;
      if (rows == 1) row_stride = tensor.stride(axis);
      is_even &= tensor.stride(axis) == rows * row_stride;
      rows *= tensor.size(axis);
    }
  }
};

std::optional<linear::Factor> AsFactor(const TensorView& tensor) {
  const Matrix matrix(tensor);
  const int64_t stride =
      matrix.rows > 1 ? matrix.row_stride : (matrix.columns / kAlignment + 1) * kAlignment;
  const bool is_aligned = stride % kAlignment == 0 &&
                          reinterpret_cast<uintptr_t>(tensor.data()) % linear::kAlignmentBytes == 0;
  const bool has_plain_rows = matrix.is_even && matrix.column_stride == 1 && matrix.columns > 0;
  if (!is_aligned || !has_plain_rows || stride < matrix.columns) return std::nullopt;
  return linear::Factor{tensor.data(), stride};
}

linear::Table ToTable(py::handle given, const TensorView& x, int64_t rows, int64_t columns) {
  if (given.is_none()) return {};
  const TensorView tensor(given);
  const Matrix matrix(tensor);
  Require(matrix.is_even && matrix.rows == rows && matrix.columns == columns,
          "a bias, a residual and an output that fit the product");
  Require(tensor.device() == x.device(), "all tensors on one device");
  Require(tensor.dtype() == x.dtype() || tensor.dtype() == Dtype::kFloat32,
          "a bias, a residual and an output of x's dtype or float32");
  return {tensor.data(), tensor.dtype(), matrix.row_stride, matrix.column_stride};
}

void RequireFactors(const TensorView& x, const TensorView& weight) {
  Require(x.dtype() == weight.dtype() && ElementBytes(x.dtype()) == linear::kElementBytes,
          "two factors of one 16-bit dtype");
  Require(weight.rank() == 2, "a weight with two axes");
  Require(x.device() == weight.device() && Matrix(x).columns == Matrix(weight).columns,
          "two factors of one depth on one device");
}

int ToExtent(int64_t size) {
  Require(size >= 1 && size <= linear::kMaxExtent, "sizes from 1 to MAX_EXTENT");
  return size;
}

RowCopy CopyOf(const TensorView& source, void* target) {
  const Matrix from(source);
  return {source.data(), from.row_stride, from.column_stride, ToExtent(from.rows), target};
}

// The copies that have to come before a launch, and the tensor that holds them.
struct Copies {
  RowCopies list;
  py::object memory;
};

// A factor that the copy engine cannot load is set to its copy, which has yet to be filled.
Copies SetFactors(py::handle x_tensor, const TensorView& x, const TensorView& weight,
                  linear::LinearArguments& arguments) {
  const Matrix tokens(x);
  arguments.dtype = x.dtype();
  arguments.tokens = ToExtent(tokens.rows);
  arguments.features = ToExtent(Matrix(weight).rows);
  arguments.depth = ToExtent(tokens.columns);

  const auto x_factor = AsFactor(x);
  const auto weight_factor = AsFactor(weight);
  const int64_t stride = RoundUp(arguments.depth, kAlignment);
  const int64_t x_room = x_factor ? 0 : arguments.tokens * stride;
  const int64_t room = x_room + (weight_factor ? 0 : arguments.features * stride);
  Copies copies = {{{}, {}, arguments.depth, linear::kElementBytes}};
  uint16_t* memory = nullptr;
  if (room != 0) {
    copies.memory = x_tensor.attr("new_empty")(room);
    memory = static_cast<uint16_t*>(TensorView(copies.memory).data());
  }
  if (!x_factor) copies.list.first = CopyOf(x, memory);
  if (!weight_factor) copies.list.second = CopyOf(weight, memory + x_room);
  arguments.x = x_factor.value_or(linear::Factor{memory, stride});
  arguments.weight = weight_factor.value_or(linear::Factor{memory + x_room, stride});
  return copies;
}

// Returns false, and does nothing, if the depth is 0 or no one stride leads through x's rows.
bool RunLinear(py::handle x_tensor, py::handle weight_tensor, py::handle bias, py::handle residual,
               py::handle out, int gate,
               std::optional<std::tuple<bool, int, int, int, int>> tiling) {
  const TensorView x(x_tensor);
  const TensorView weight(weight_tensor);
  RequireFactors(x, weight);
  if (const Matrix tokens(x); !tokens.is_even || tokens.columns == 0) return false;
  linear::LinearArguments arguments;
  const Copies copies = SetFactors(x_tensor, x, weight, arguments);
  Require(gate >= 0 && gate <= int(linear::Gate::kGeluTanh), "a known gate");
  arguments.gate = linear::Gate(gate);
  const bool is_gated = arguments.gate != linear::Gate::kNone;
  arguments.bias = ToTable(bias, x, 1, arguments.features);
  arguments.residual = ToTable(residual, x, arguments.tokens, arguments.features);
  arguments.out = ToTable(out, x, arguments.tokens, arguments.features / (is_gated ? 2 : 1));
  Require(arguments.out.data, "an output");
  Require(!is_gated || (bias.is_none() && residual.is_none() && arguments.out.dtype == x.dtype() &&
                        arguments.features % linear::FeatureUnit(true) == 0),
          "a gate to come alone, with halves of whole runs");
  if (tiling) {
    arguments.tiling = std::apply([](auto... each) { return linear::Tiling{each...}; }, *tiling);
  }

  const DeviceScope device(x.device());
  // The driver makes the tensor maps, and on a new thread it has no context yet.
  ThrowIfFailed(cudaSetDevice(x.device()));
  if (copies.memory) {
    device.Launch([&](cudaStream_t stream) { return CopyRows(copies.list, stream); });
  }
  device.Launch([&](cudaStream_t stream) { return linear::Linear(arguments, stream); });
  return true;
}

RowCopy ToCopy(const TensorView& source, py::handle given) {
  const TensorView target(given);
  const Matrix from(source);
  const Matrix to(target);
  const auto factor = AsFactor(target);
  Require(target.dtype() == source.dtype() && target.device() == source.device(),
          "a copy of its factor's dtype and device");
  Require(from.is_even && factor && to.rows == from.rows &&
              to.columns == RoundUp(ToExtent(from.columns), kAlignment) &&
              (to.rows == 1 || to.row_stride == to.columns),
          "a contiguous copy with its factor's rows, padded to ROW_ALIGNMENT");
  return CopyOf(source, target.data());
}

void AlignFactors(py::handle first_tensor, py::handle second_tensor, py::handle first_copy,
                  py::handle second_copy) {
  const TensorView first(first_tensor);
  const TensorView second(second_tensor);
  RequireFactors(first, second);
  const RowCopies copies = {ToCopy(first, first_copy), ToCopy(second, second_copy),
                            ToExtent(Matrix(first).columns), linear::kElementBytes};
  DeviceScope(first.device()).Launch([&](cudaStream_t stream) { return CopyRows(copies, stream); });
}

}  // namespace

void BindLinear(py::module_& module) {
  module.attr("MAX_EXTENT") = linear::kMaxExtent;
  module.attr("ROW_ALIGNMENT") = kAlignment;
  module.attr("GATE_RUN") = linear::kGateRun;
  module.def("align_factors", &AlignFactors);
  module.def("run_linear", &RunLinear);
}

}  // namespace sortilege
