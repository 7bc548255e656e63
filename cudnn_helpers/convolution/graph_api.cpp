#include "cudnn_helpers/convolution/graph_api.hpp"

#include <algorithm>
#include <optional>
#include <utility>

namespace lamina::cudnn {
namespace {

/// The ids by which a plan knows its operands.
enum OperandId : std::int64_t { input_id = 1, weight_id, output_id };

cudnnDataType_t element_type(Storage storage) {
  if (storage == Storage::full) return CUDNN_DATA_FLOAT;
  return storage == Storage::bfloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_HALF;
}

/// The axes are given in N, C, H, W order whatever the layout.
Descriptor tensor_of(const ConvolutionProblem& problem, const Shape& shape, OperandId id) {
  constexpr std::int64_t alignment = 16;  // the most that any engine asks for
  require_addressable(shape);
  const Index example = shape.example().elements();
  const std::vector<std::int64_t> planar{example, shape[2] * shape[3], shape[3], 1};
  const std::vector<std::int64_t> interleaved{example, 1, shape[3] * shape[1], shape[1]};
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           std::vector{element_type(problem.storage)})
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, {shape[0], shape[1], shape[2], shape[3]})
      .set(CUDNN_ATTR_TENSOR_STRIDES, problem.layout == Layout::nchw ? planar : interleaved)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {alignment})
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

Descriptor graph_of(const PlanningTarget& target, const ConvolutionProblem& problem) {
  const OperationNames& names = operation_names[static_cast<int>(problem.pass)];
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  if (target.handle != nullptr) {
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, std::vector{target.handle});
  }
  return graph
      .refer(CUDNN_ATTR_OPERATIONGRAPH_OPS,
             Descriptor(names.type)
                 .refer(names.input, tensor_of(problem, problem.input, input_id))
                 .refer(names.weight, tensor_of(problem, problem.weight, weight_id))
                 .refer(names.output, tensor_of(problem, problem.output, output_id))
                 .refer(names.convolution, convolution_of(problem.window))
                 .set(names.alpha, CUDNN_TYPE_FLOAT, std::vector{1.0F})
                 .set(names.beta, CUDNN_TYPE_FLOAT, std::vector{0.0F})
                 .finalize())
      .finalize();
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
  state_->referred.push_back(other);
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::vector{other.get()});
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

void ConvolutionEngine::run(cudnnHandle_t handle, const ConvolutionOperands& operands,
                            void* workspace) const {
  const std::vector addresses{operands.input, operands.weight, operands.output};
  Descriptor arguments(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  arguments.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {input_id, weight_id, output_id})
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
