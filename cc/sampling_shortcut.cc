#include "cc/sampling_shortcut.h"

#include <cmath>
#include <optional>

#include "cc/plain.h"
#include "cc/tensor.h"

namespace sortilege {
namespace {

namespace py = pybind11;

// What turns a filter off, and the numbers that Python's checks allow for it.
struct RealFilter {
  double off, least, most;
};
constexpr RealFilter kTemperature = {1, 0, INFINITY};
constexpr RealFilter kTopP = {1, 0, INFINITY};
constexpr RealFilter kMinP = {0, -INFINITY, 1};

bool IsFloatMatrix(const TensorView& rows) {
  return rows.rank() == 2 && rows.size(1) >= 1 &&
         (rows.has(Dtype::kBfloat16) || rows.has(Dtype::kFloat32) || rows.has(Dtype::kFloat16));
}

bool IsReadyTensor(py::handle value, const TensorView& rows, bool allow_floats) {
  const std::optional<TensorView> view = ViewIfPlain(value);
  return view && view->shares_device(rows) && view->has_value_for_each(rows.size(0)) &&
         (view->has(Dtype::kInt64) || view->has(Dtype::kInt32) ||
          (allow_floats && view->has(Dtype::kFloat32)));
}

// These three give a null object for a value that is not ready.
py::object ReadyTopK(py::object value, const TensorView& rows) {
  if (value.is_none()) return py::int_(0);
  return IsInt64(value) || IsReadyTensor(value, rows, true) ? value : py::object();
}

py::object ReadyReal(py::object value, const TensorView& rows, const RealFilter& filter) {
  if (value.is_none()) return py::float_(filter.off);
  if (!PyFloat_CheckExact(value.ptr()) && !IsInt64(value)) {
    return IsReadyTensor(value, rows, true) ? value : py::object();
  }
  const py::float_ number(value);
  if (filter.least <= double(number) && double(number) <= filter.most) return number;
  return py::object();
}

py::handle OrderNumber(py::object name, const py::dict& numbers) {
  return PyUnicode_CheckExact(name.ptr()) ? PyDict_GetItem(numbers.ptr(), name.ptr()) : nullptr;
}

py::object ReadyFilters(py::handle rows_tensor, const py::tuple& given, const py::tuple& integers,
                        const py::dict& order_numbers) {
  const std::optional<TensorView> rows = ViewIfPlain(rows_tensor);
  if (!rows || !IsFloatMatrix(*rows)) return py::none();
  for (const py::handle value : integers) {
    if (!IsInt64(value) && !IsReadyTensor(value, *rows, false)) return py::none();
  }
  const py::object temperature = ReadyReal(given[0], *rows, kTemperature);
  const py::object top_k = ReadyTopK(given[1], *rows);
  const py::object top_p = ReadyReal(given[2], *rows, kTopP);
  const py::object min_p = ReadyReal(given[3], *rows, kMinP);
  const py::handle order = OrderNumber(given[4], order_numbers);
  if (!temperature || !top_k || !top_p || !min_p || !order) return py::none();
  return py::make_tuple(temperature, top_k, top_p, min_p, order);
}

}  // namespace

void BindSamplingShortcut(py::module_& module) { module.def("ready_filters", &ReadyFilters); }

}  // namespace sortilege
