// cuDNN's graph API, for graphs of one convolution, which a bias and a ReLU may follow. The
// heuristic sets the traps that the real one is known to: its first engines fail, need vast memory,
// round badly or do not repeat.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <map>

#include "tests/cudnn_helpers/stand_in/correlation.hpp"

namespace stand_in {
namespace {

using Name = cudnnBackendAttributeName_t;
using Note = cudnnBackendNumericalNote_t;

enum class Product { output, input_gradient, weight_gradient };

struct Engine {
  std::int64_t index;
  std::size_t workspace;
  std::vector<Note> notes{};
  bool is_supported = true;
  std::vector<cudnnBackendBehaviorNote_t> behaviours{};

  [[nodiscard]] bool has(Note note) const { return std::ranges::count(notes, note) > 0; }
};

/// What follows a forward pass in its graph.
struct Ending {
  bool has_bias = false;
  bool has_relu = false;
  Dimensions bias{};
};

/// A descriptor. What finalising works out from its attributes passes on to those that refer to it.
struct Object {
  cudnnBackendDescriptorType_t type;
  std::map<Name, std::vector<char>> attributes{};
  bool is_final = false;
  Correlation problem{};
  Product product{};
  Ending ending{};
  /// Of x, w, y and any bias.
  std::vector<std::int64_t> operand_ids{};
  Engine engine{};

  template <class T>
  [[nodiscard]] T get(Name name, std::size_t i = 0) const {
    const auto found = attributes.find(name);
    require(found != attributes.end() && found->second.size() >= (i + 1) * sizeof(T),
            "an attribute is missing");
    T value{};
    std::memcpy(static_cast<void*>(&value), &found->second[i * sizeof(T)], sizeof(T));
    return value;
  }
  [[nodiscard]] int number(Name name, std::size_t i) const {
    return static_cast<int>(get<std::int64_t>(name, i));
  }
  [[nodiscard]] const Object& part(Name name, std::size_t i = 0) const {
    const Object& other = *get<const Object*>(name, i);
    require(other.is_final, "a descriptor that is not finalised");
    return other;
  }
  void inherit(const Object& other) {
    problem = other.problem;
    product = other.product;
    ending = other.ending;
    operand_ids = other.operand_ids;
    engine = other.engine;
    is_final = true;
  }
  /// It grows with the batch, so a size that was asked for another shape does not do.
  [[nodiscard]] std::size_t workspace() const {
    return engine.workspace * problem.x.n + controls().extra_workspace;
  }
};

Object& object_of(cudnnBackendDescriptor_t descriptor) { return *static_cast<Object*>(descriptor); }

Dimensions dimensions_of(const Object& tensor) {
  Dimensions result;
  result.type = tensor.get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
  std::vector<long> strides;
  for (int* size : {&result.n, &result.c, &result.h, &result.w}) {
    *size = tensor.number(CUDNN_ATTR_TENSOR_DIMENSIONS, strides.size());
    strides.push_back(tensor.number(CUDNN_ATTR_TENSOR_STRIDES, strides.size()));
  }
  const long example = result.c * result.plane();
  result.is_channels_last =
      strides == std::vector<long>{example, 1, long{result.w} * result.c, result.c};
  require(
      result.is_channels_last || strides == std::vector<long>{example, result.plane(), result.w, 1},
      "only packed tensors");
  return result;
}

void read_operation(Object& object, Product product, std::initializer_list<Name> names) {
  const Name* name = names.begin();
  object.product = product;
  for (Dimensions* operand : {&object.problem.x, &object.problem.w, &object.problem.y}) {
    *operand = dimensions_of(object.part(*name));
    object.operand_ids.push_back(
        object.part(*name++).get<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID));
  }
  const Object& convolution = object.part(name[0]);
  require(object.get<float>(name[1]) == 1 && object.get<float>(name[2]) == 0,
          "alpha must be 1 and beta 0");
  require(convolution.get<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT,
          "a convolution must add in float");
  require(convolution.get<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) ==
              CUDNN_CROSS_CORRELATION,
          "a convolution that flips its kernel");
  const auto axis = [&](std::size_t i) {
    return Correlation::Axis{convolution.number(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, i),
                             convolution.number(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, i),
                             convolution.number(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, i),
                             convolution.number(CUDNN_ATTR_CONVOLUTION_DILATIONS, i)};
  };
  object.problem.rows = axis(0);
  object.problem.columns = axis(1);
}

std::int64_t id_of(const Object& tensor) {
  return tensor.get<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID);
}

bool is_virtual(const Object& tensor) {
  return tensor.attributes.contains(CUDNN_ATTR_TENSOR_IS_VIRTUAL) &&
         tensor.get<bool>(CUDNN_ATTR_TENSOR_IS_VIRTUAL);
}

/// Makes the result of a pointwise operation the graph's output.
void append(Object& graph, const Object& operation, cudnnPointwiseMode_t mode, bool is_last) {
  const Object& function = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  require(function.get<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE) == mode &&
              function.get<cudnnDataType_t>(CUDNN_ATTR_POINTWISE_MATH_PREC) == CUDNN_DATA_FLOAT,
          "only a bias and then a ReLU, both in float");
  const Object& from = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC);
  const Object& to = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
  require(id_of(from) == graph.operand_ids[2] && is_virtual(from) && is_virtual(to) != is_last,
          "operations must form a chain of virtual tensors");
  require(dimensions_of(from).type == CUDNN_DATA_FLOAT, "a rounding between operations");
  graph.operand_ids[2] = id_of(to);
  graph.problem.y = dimensions_of(to);
}

void read_graph(Object& graph) {
  constexpr Name operations = CUDNN_ATTR_OPERATIONGRAPH_OPS;
  const std::size_t count = graph.attributes.at(operations).size() / sizeof(void*);
  graph.inherit(graph.part(operations));
  require(count == 1 || (count <= 3 && graph.product == Product::output), "a graph that it lacks");
  if (count > 1) {
    append(graph, graph.part(operations, 1), CUDNN_POINTWISE_ADD, count == 2);
    const Object& bias = graph.part(operations, 1).part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
    graph.operand_ids.push_back(id_of(bias));
    graph.ending = {.has_bias = true, .has_relu = count == 3, .bias = dimensions_of(bias)};
    const Dimensions& sizes = graph.ending.bias;
    require(sizes.c == graph.problem.y.c && sizes.count() == sizes.c, "a bias of the wrong shape");
    require(sizes.type == graph.problem.x.type, "a bias of another type, which no engine takes");
  }
  if (count > 2) append(graph, graph.part(operations, 2), CUDNN_POINTWISE_RELU_FWD, true);
  graph.problem.check();
}

std::vector<Engine> engines_for(const Object& heuristic) {
  if (heuristic.get<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE) != CUDNN_HEUR_MODE_A)
    return {};
  std::vector<Engine> engines{{.index = 1, .workspace = 0, .is_supported = false},
                              {2, std::size_t{1} << 40},
                              {3, 0, {CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS}},
                              {4, 7000, {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}},
                              {5, 3000, {CUDNN_NUMERICAL_NOTE_WINOGRAD}},
                              {6, 2000, {CUDNN_NUMERICAL_NOTE_TENSOR_CORE}},
                              {7, 1000}};
  if (controls().lacks_deterministic_backward_data &&
      heuristic.product == Product::input_gradient) {
    engines.resize(4);
  }
  if (!heuristic.ending.has_bias) return engines;
  if (controls().fuses_only_plainly) engines = {engines.back()};
  engines.insert(engines.begin(), {8, 0, {}, true, {CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION}});
  return engines;
}

template <class T>
std::int64_t give_values(const std::vector<T>& values, std::int64_t room, void* to) {
  const std::int64_t count = std::min(room, std::ssize(values));
  std::copy_n(values.begin(), count, static_cast<T*>(to));
  return count;
}

/// Fills descriptors that the caller made.
std::int64_t give_engines(const Object& from, const std::vector<Engine>& engines, std::int64_t room,
                          void* to) {
  const std::int64_t count = std::min(room, std::ssize(engines));
  for (std::int64_t i = 0; i < count; ++i) {
    Object& object = object_of(static_cast<cudnnBackendDescriptor_t*>(to)[i]);
    object.inherit(from);
    object.engine = engines[i];
  }
  return count;
}

std::int64_t answer(const Object& object, Name name, std::int64_t room, void* to) {
  require(object.is_final, "a descriptor that is not finalised");
  switch (name) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS: return give_engines(object, engines_for(object), room, to);
    case CUDNN_ATTR_ENGINECFG_ENGINE: return give_engines(object, {object.engine}, room, to);
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE: return give_values(object.engine.notes, room, to);
    case CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE: return give_values(object.engine.behaviours, room, to);
    case CUDNN_ATTR_ENGINE_GLOBAL_INDEX:
      return give_values(std::vector{object.engine.index}, room, to);
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
      return give_values(std::vector{object.workspace()}, room, to);
    default: refuse("an attribute that it lacks");
  }
}

Array operand_of(const Object& plan, const Object& arguments, std::size_t role,
                 const Dimensions& shape) {
  std::size_t i = 0;
  while (arguments.get<std::int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, i) !=
         plan.operand_ids[role])
    ++i;
  void* address = arguments.get<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, i);
  (void)resolve(address, shape.bytes(), 16);
  return {shape, address};
}

void apply_ending(const Object& plan, const Object& arguments, Array& y) {
  const Array bias = operand_of(plan, arguments, 3, plan.ending.bias);
  for (long i = 0; i < y.count(); ++i) {
    y[i] += bias[y.channel_of(i)];
    const bool is_dropped = y[i] < 0 || (std::isnan(y[i]) && controls().fused_relu_drops_nan);
    if (plan.ending.has_relu && is_dropped) y[i] = 0;
  }
}

void execute(const Object& plan, const Object& arguments) {
  const Correlation& problem = plan.problem;
  Array x = operand_of(plan, arguments, 0, problem.x);
  Array w = operand_of(plan, arguments, 1, problem.w);
  Array y = operand_of(plan, arguments, 2, problem.y);
  require(!plan.engine.has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS),
          "an engine that rounds badly");
  require(!plan.engine.has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) ||
              controls().allows_non_deterministic,
          "a non-deterministic algorithm");
  use_workspace(arguments.get<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE), plan.workspace(),
                {&x, &w, &y});
  const auto multiply = [&](Array& result, Array& first, Array& second, const auto& add_product) {
    if (plan.engine.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE)) {
      first.round_all_to_tf32();
      second.round_all_to_tf32();
    }
    std::fill_n(&result[0], result.count(), 0);
    problem.for_each_product(add_product);
    if (plan.ending.has_bias) apply_ending(plan, arguments, result);
    result.store({&first, &second});
  };
  const double factor = problem.forward_factor();
  switch (plan.product) {
    case Product::output:
      return multiply(y, x, w, [&](long i, long k, long o) { y[o] += factor * x[i] * w[k]; });
    case Product::input_gradient:
      return multiply(x, w, y, [&](long i, long k, long o) { x[i] += w[k] * y[o]; });
    case Product::weight_gradient:
      return multiply(w, x, y, [&](long i, long k, long o) { w[k] += x[i] * y[o]; });
  }
}

void work_out(Object& object) {
  switch (object.type) {
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      return read_operation(
          object, Product::output,
          {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA});
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      return read_operation(object, Product::input_gradient,
                            {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA});
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      return read_operation(object, Product::weight_gradient,
                            {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA});
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
      forbid_during_capture("a search for an algorithm");
      ++ledger().estimated_searches;
      return read_graph(object);
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
      return object.inherit(object.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH));
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
      return object.inherit(object.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG));
    default: return;
  }
}

}  // namespace
}  // namespace stand_in

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* descriptor) {
  *descriptor = new stand_in::Object{type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete &stand_in::object_of(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  stand_in::Object& object = stand_in::object_of(descriptor);
  stand_in::require(!object.is_final, "a change to a finalised descriptor");
  const bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR ||
                       type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  const auto* bytes = static_cast<const char*>(values);
  const int narrow_size = type == CUDNN_TYPE_BOOLEAN ? 1 : 4;
  object.attributes[name].assign(bytes, bytes + count * (is_wide ? 8 : narrow_size));
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  stand_in::Object& object = stand_in::object_of(descriptor);
  stand_in::work_out(object);
  object.is_final = object.engine.is_supported;
  return object.is_final ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t /*type*/, int64_t room,
                                       int64_t* count, void* values) {
  *count = stand_in::answer(stand_in::object_of(descriptor), name, room, values);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t arguments) {
  using stand_in::object_of;
  stand_in::require(object_of(plan).is_final && object_of(arguments).is_final,
                    "a descriptor that is not finalised");
  return stand_in::enqueue(handle,
                           [own_plan = object_of(plan), own_arguments = object_of(arguments)] {
                             stand_in::execute(own_plan, own_arguments);
                           });
}
