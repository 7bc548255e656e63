#include "cudnn_helpers/convolution/graph_api.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "layers/builtin/convolution.hpp"

namespace lamina::cudnn {
namespace {

/// The ids by which a plan knows its operands.
enum OperandId : std::int64_t { input_id = 1, weight_id, output_id, bias_id, sums_id, biased_id };

cudnnDataType_t element_type(Storage storage) {
  if (storage == Storage::full) return CUDNN_DATA_FLOAT;
  return storage == Storage::bfloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_HALF;
}

/// The axes are given in N, C, H, W order whatever the layout.
Descriptor unfinished_tensor(const Shape& shape, Storage storage, OperandId id) {
  constexpr std::int64_t alignment = 16;  // the most that any engine asks for
  require_addressable(shape);
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, std::vector{element_type(storage)})
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, {shape[0], shape[1], shape[2], shape[3]})
      .set(CUDNN_ATTR_TENSOR_STRIDES,
           {shape.example().elements(), 1, shape[3] * shape[1], shape[1]})
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {alignment});
}

Descriptor tensor_of(const ConvolutionProblem& problem, const Shape& shape, OperandId id) {
  return unfinished_tensor(shape, problem.storage, id).finalize();
}

/// Float32 values that pass from one operation to the next, and never reach memory.
Descriptor virtual_output(const ConvolutionProblem& problem, OperandId id) {
  return unfinished_tensor(problem.output, Storage::full, id)
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, std::vector<char>{1})
      .finalize();
}

/// cuDNN tells the groups from the channels of the input and the weights.
Descriptor convolution_of(const Window& window) {
  const auto& [rows, columns] = window;
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, std::vector{CUDNN_DATA_FLOAT})
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
           std::vector{CUDNN_CROSS_CORRELATION})
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {rows.before, columns.before})
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {rows.after, columns.after})
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {rows.dilation, columns.dilation})
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {rows.stride, columns.stride})
      .finalize();
}

/// Each pass has its own names for the same attributes.
struct OperationNames {
  cudnnBackendDescriptorType_t type;
  Descriptor::Name input;
  Descriptor::Name weight;
  Descriptor::Name output;
  Descriptor::Name convolution;
  Descriptor::Name alpha;
  Descriptor::Name beta;
};

/// In the order of ConvolutionPass.
constexpr OperationNames operation_names[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA}};

Descriptor product_of(const ConvolutionProblem& problem, const Descriptor& output) {
  const OperationNames& names = operation_names[static_cast<int>(problem.pass)];
  return Descriptor(names.type)
      .refer(names.input, tensor_of(problem, problem.input, input_id))
      .refer(names.weight, tensor_of(problem, problem.weight, weight_id))
      .refer(names.output, output)
      .refer(names.convolution, convolution_of(problem.window))
      .set(names.alpha, CUDNN_TYPE_FLOAT, std::vector{1.0F})
      .set(names.beta, CUDNN_TYPE_FLOAT, std::vector{0.0F})
      .finalize();
}

Descriptor unfinished_pointwise(cudnnPointwiseMode_t mode, const Descriptor& from,
                                const Descriptor& to) {
  return Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
      .refer(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
             Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                 .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, std::vector{mode})
                 .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE,
                      std::vector{CUDNN_DATA_FLOAT})
                 .set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION,
                      std::vector{CUDNN_PROPAGATE_NAN})
                 .finalize())
      .refer(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, from)
      .refer(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, to);
}

std::vector<Descriptor> operations_of(const ConvolutionProblem& problem) {
  const Descriptor output = tensor_of(problem, problem.output, output_id);
  if (problem.ending == Ending::none) return {product_of(problem, output)};
  const bool has_relu = problem.ending == Ending::bias_and_relu;
  const Descriptor sums = virtual_output(problem, sums_id);
  const Descriptor biased = has_relu ? virtual_output(problem, biased_id) : output;
  std::vector operations{product_of(problem, sums),
                         unfinished_pointwise(CUDNN_POINTWISE_ADD, sums, biased)
                             .refer(CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                    tensor_of(problem, {1, problem.output[1], 1, 1}, bias_id))
                             .finalize()};
  if (has_relu) {
    operations.push_back(unfinished_pointwise(CUDNN_POINTWISE_RELU_FWD, biased, output).finalize());
  }
  return operations;
}

Descriptor graph_of(const PlanningTarget& target, const ConvolutionProblem& problem) {
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  if (target.handle != nullptr) {
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, std::vector{target.handle});
  }
  return graph.refer(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_of(problem)).finalize();
}

/// The configurations of engines that a heuristic proposes, best first.
std::vector<Descriptor> proposals(const PlanningTarget& target, const Descriptor& graph,
                                  cudnnBackendHeurMode_t mode) {
  constexpr std::int64_t more_than_it_proposes = 128;
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.refer(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, std::vector{mode});
  if (target.handle == nullptr) {
    heuristic.refer(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *target.device_properties);
  }
  return heuristic.finalize().parts(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                    CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, more_than_it_proposes);
}

Descriptor engine_of(const Descriptor& proposal) {
  return proposal.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
}

std::vector<cudnnBackendNumericalNote_t> notes_of(const Descriptor& proposal) {
  return engine_of(proposal).read<cudnnBackendNumericalNote_t>(
      CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
}

bool has_tensor_cores(const Descriptor& proposal) {
  return std::ranges::count(notes_of(proposal), CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0;
}

bool compiles_when_planned(const Descriptor& proposal) {
  const auto notes = engine_of(proposal).read<cudnnBackendBehaviorNote_t>(
      CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  return std::ranges::count(notes, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
}

bool is_allowed(cudnnBackendNumericalNote_t note, const EngineRules& rules) {
  switch (note) {
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return rules.tensor_cores;
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC: return rules.nondeterminism;
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD: return rules.transforms;
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION: return false;
    default: return true;
  }
}

/// Empty if the engine breaks a rule, or turns out not to support the problem.
std::optional<ConvolutionEngine> build(const PlanningTarget& target, const Descriptor& proposal,
                                       const EngineRules& rules) {
  const auto notes = notes_of(proposal);
  if (!std::ranges::all_of(notes, [&](auto note) { return is_allowed(note, rules); })) return {};

  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.refer(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, proposal);
  if (target.handle != nullptr) {
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, std::vector{target.handle});
  } else {
    plan.refer(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *target.device_properties);
  }
  if (cudnnBackendFinalize(plan.get()) != CUDNN_STATUS_SUCCESS) return {};
  const auto number = [](const Descriptor& descriptor, Descriptor::Name name) {
    return descriptor.read<std::int64_t>(name, CUDNN_TYPE_INT64).at(0);
  };
  const auto bytes =
      static_cast<std::size_t>(number(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
  if (bytes > rules.workspace_limit) return {};
  return ConvolutionEngine{plan, number(engine_of(proposal), CUDNN_ATTR_ENGINE_GLOBAL_INDEX), bytes,
                           has_tensor_cores(proposal),
                           std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) == 0};
}

}  // namespace

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) : state_(std::make_shared<State>()) {
  state_->handle = {
      [&](cudnnBackendDescriptor_t* made) { return cudnnBackendCreateDescriptor(type, made); },
      "create a descriptor"};
}

Descriptor& Descriptor::refer(Name name, const Descriptor& other) {
  return refer(name, std::vector{other});
}

Descriptor& Descriptor::refer(Name name, const std::vector<Descriptor>& others) {
  state_->referred.insert(state_->referred.end(), others.begin(), others.end());
  std::vector<cudnnBackendDescriptor_t> handles(others.size());
  std::ranges::transform(others, handles.begin(), &Descriptor::get);
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles);
}

Descriptor& Descriptor::finalize() {
  check(cudnnBackendFinalize(get()), "plan a convolution");
  return *this;
}

std::int64_t Descriptor::read_into(Name name, cudnnBackendAttributeType_t type, std::int64_t most,
                                   void* values) const {
  std::int64_t count = 0;
  check(cudnnBackendGetAttribute(get(), name, type, most, &count, values), "plan a convolution");
  return std::min(count, most);
}

std::vector<Descriptor> Descriptor::parts(Name name, cudnnBackendDescriptorType_t type,
                                          std::int64_t most) const {
  std::vector<Descriptor> all;
  std::vector<cudnnBackendDescriptor_t> handles;
  while (std::ssize(all) < most) {
    all.emplace_back(type).state_->referred.push_back(*this);
    handles.push_back(all.back().get());
  }
  const std::int64_t count = read_into(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, handles.data());
  all.erase(all.begin() + count, all.end());
  return all;
}

ConvolutionProblem problem_of(ConvolutionPass pass, const Layer& layer, Index batch,
                              Storage storage) {
  ConvolutionProblem problem{.pass = pass,
                             .input = with_rows(layer.input_shape().batched(batch)),
                             .weight = with_rows(layer.parameter(weight_name).shape),
                             .output = with_rows(layer.output_shape.batched(batch)),
                             .window = window_of(layer),
                             .storage = storage};
  if (!is_transposed(layer)) return problem;
  std::swap(problem.input, problem.output);
  using enum ConvolutionPass;
  if (pass != weight_gradient) problem.pass = pass == forward ? input_gradient : forward;
  return problem;
}

std::vector<Index> key_of(const ConvolutionProblem& problem) {
  std::vector<Index> key(problem.input.begin(), problem.input.end());
  key.insert(key.end(), problem.weight.begin(), problem.weight.end());
  for (const WindowAxis& axis : {problem.window.rows, problem.window.columns}) {
    key.insert(key.end(), {axis.stride, axis.dilation, axis.before, axis.after});
  }
  key.insert(key.end(), {static_cast<Index>(problem.pass), static_cast<Index>(problem.storage),
                         static_cast<Index>(problem.ending)});
  return key;
}

void ConvolutionEngine::run(cudnnHandle_t handle, const ConvolutionOperands& operands,
                            void* workspace) const {
  std::vector<std::int64_t> ids{input_id, weight_id, output_id};
  std::vector addresses{operands.input, operands.weight, operands.output};
  if (operands.bias != nullptr) {
    ids.push_back(bias_id);
    addresses.push_back(operands.bias);
  }
  Descriptor arguments(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  arguments.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, std::vector{workspace})
      .finalize();
  check(cudnnBackendExecute(handle, plan.get(), arguments.get()), "run a convolution");
}

std::vector<ConvolutionEngine> plan_engines(const PlanningTarget& target,
                                            const ConvolutionProblem& problem,
                                            const EngineRules& rules, std::size_t most) {
  const Descriptor graph = graph_of(target, problem);
  std::vector<ConvolutionEngine> engines;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    std::vector<Descriptor> ranking = proposals(target, graph, mode);
    if (problem.ending != Ending::none) std::erase_if(ranking, compiles_when_planned);
    if (rules.tensor_cores && problem.weight[1] >= tensor_core_channels) {
      std::ranges::stable_partition(ranking, has_tensor_cores);
    }
    for (const Descriptor& proposal : ranking) {
      if (auto engine = build(target, proposal, rules)) engines.push_back(std::move(*engine));
      if (engines.size() == most) return engines;
    }
  }
  return engines;
}

}  // namespace lamina::cudnn
