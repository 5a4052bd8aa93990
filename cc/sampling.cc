#include "cc/sampling.h"

#include <cstdint>

#include "cc/tensor.h"
#include "cuda/sampling/sample.h"

namespace sortilege {
namespace {

namespace py = pybind11;
using sampling::RowParameter;

// From an int, a 0-d tensor, or a tensor with a value for each row of `probs`.
RowParameter ToRowParameter(py::handle value, const TensorView& probs) {
  if (py::isinstance<py::int_>(value)) return {nullptr, 0, value.cast<int64_t>()};
  const TensorView tensor(value);
  Require(tensor.device() == probs.device() && ElementBytes(tensor.dtype()) >= 4,
          "float32, int32 or int64 parameters on the device of probs");
  Require(tensor.rank() == 0 || (tensor.rank() == 1 && tensor.size(0) == probs.size(0)),
          "parameters with one value, or one for each row");
  return {tensor.data(), tensor.rank() == 0 ? 0 : tensor.stride(0), 0, tensor.dtype()};
}

TensorView ToRowOutput(py::handle value, const TensorView& probs, Dtype dtype) {
  const TensorView tensor(value);
  Require(tensor.device() == probs.device() && tensor.dtype() == dtype && tensor.rank() == 1 &&
              tensor.size(0) == probs.size(0),
          "outputs with one element for each row, on the device of probs");
  return tensor;
}

void SampleFromProbs(py::handle probs_tensor, py::handle top_k, py::handle seed, py::handle offset,
                     bool seed_is_shared, int64_t invalid_token, py::handle tokens_tensor,
                     py::handle routes_tensor, int cluster_blocks) {
  const TensorView probs(probs_tensor);
  Require(probs.rank() == 2 && probs.size(0) <= sampling::kMaxRows && probs.size(1) >= 1 &&
              probs.size(1) <= sampling::kMaxVocabulary &&
              (probs.stride(1) == 1 || probs.size(1) == 1),
          "a matrix of contiguous rows, within the size limits");
  const TensorView tokens = ToRowOutput(tokens_tensor, probs, Dtype::kInt64);

  sampling::SampleArguments arguments;
  arguments.probabilities = probs.data();
  arguments.dtype = probs.dtype();
  arguments.rows = probs.size(0);
  arguments.vocabulary = probs.size(1);
  arguments.row_stride = probs.stride(0);
  arguments.parameters[sampling::kTopK] = ToRowParameter(top_k, probs);
  arguments.parameters[sampling::kSeed] = ToRowParameter(seed, probs);
  arguments.parameters[sampling::kOffset] = ToRowParameter(offset, probs);
  arguments.seed_is_shared = seed_is_shared;
  arguments.invalid_token = invalid_token;
  arguments.tokens = static_cast<int64_t*>(tokens.data());
  arguments.token_stride = tokens.stride(0);
  arguments.cluster_blocks = cluster_blocks;
  if (!routes_tensor.is_none()) {
    const TensorView routes = ToRowOutput(routes_tensor, probs, Dtype::kInt32);
    Require(routes.size(0) <= 1 || routes.stride(0) == 1, "contiguous routes");
    arguments.routes = static_cast<sampling::Route*>(routes.data());
  }

  const DeviceScope device(probs.device());
  const cudaStream_t stream = device.stream();
  // A launch blocks while the queue is full, and other threads should not wait for that.
  const py::gil_scoped_release unlocked;
  ThrowIfFailed(sampling::Sample(arguments, stream));
}

}  // namespace

void BindSampling(py::module_& module) {
  module.attr("MAX_ROWS") = sampling::kMaxRows;
  module.attr("MAX_VOCABULARY") = sampling::kMaxVocabulary;
  module.def("sample_from_probs", &SampleFromProbs, py::arg("probs"), py::arg("top_k"),
             py::arg("seed"), py::arg("offset"), py::arg("seed_is_shared"),
             py::arg("invalid_token"), py::arg("tokens"), py::arg("routes") = py::none(),
             py::arg("cluster_blocks") = 0);
}

}  // namespace sortilege
