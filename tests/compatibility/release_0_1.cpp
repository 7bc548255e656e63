// A program written against the installed headers of release 0.1. It includes every one of them,
// and uses their names in the ways that a later overload, field or type could break.

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>
#include <numeric>
#include <source_location>
#include <stdexcept>
#include <type_traits>

#include <lamina/array_files.hpp>
#include <lamina/config.hpp>
#include <lamina/converters.hpp>
#include <lamina/cudnn_options.hpp>
#include <lamina/custom_layer.hpp>
#include <lamina/data_config.hpp>
#include <lamina/data_set.hpp>
#include <lamina/error.hpp>
#include <lamina/evaluation.hpp>
#include <lamina/lamina.hpp>
#include <lamina/layer_config.hpp>
#include <lamina/layer_tester.hpp>
#include <lamina/layers.hpp>
#include <lamina/layers/activation.hpp>
#include <lamina/layers/add.hpp>
#include <lamina/layers/batch_norm.hpp>
#include <lamina/layers/concat.hpp>
#include <lamina/layers/conv2d.hpp>
#include <lamina/layers/dense.hpp>
#include <lamina/layers/depthwise_conv2d.hpp>
#include <lamina/layers/dropout.hpp>
#include <lamina/layers/global_pool.hpp>
#include <lamina/layers/lrn.hpp>
#include <lamina/layers/output.hpp>
#include <lamina/layers/pool2d.hpp>
#include <lamina/layers/tile_assembly.hpp>
#include <lamina/loaders.hpp>
#include <lamina/mpi.hpp>
#include <lamina/network.hpp>
#include <lamina/network_config.hpp>
#include <lamina/runtime_config.hpp>
#include <lamina/schedule.hpp>
#include <lamina/shape.hpp>
#include <lamina/tensor.hpp>
#include <lamina/tensor_ops.hpp>
#include <lamina/updater.hpp>
#include <lamina/validation.hpp>

using namespace lamina;

// Names that a program may well have chosen for itself.
struct Layer {};
struct Plan {};

namespace {

[[maybe_unused]] const Layer own_layer;
[[maybe_unused]] const Plan own_plan;

void expect(bool is_true, const std::source_location place = std::source_location::current()) {
  if (!is_true) throw std::logic_error("line " + std::to_string(place.line()) + " does not hold");
}

template <class Exception, class Action>
bool throws(const Action& action) {
  try {
    action();
  } catch (const Exception&) {
    return true;
  }
  return false;
}

double sum_of(std::span<const float> values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

template <class T>
std::size_t count_of(std::span<T> values) {
  return values.size();
}

Tensor counting(const Shape& shape) {
  Tensor tensor(shape);
  std::iota(tensor.values<float>().begin(), tensor.values<float>().end(), 0.0F);
  return tensor;
}

void use_tensors() {
  const Shape shape{2, 3};
  expect(shape.example().batched(2) == shape && shape.rank() <= Shape::max_rank);
  expect(to_string(shape) == "[2, 3]" && to_string(dtype_of<double>()) == "float64");
  Tensor tensor(counting(shape), DType::float64);
  const TensorView view = tensor;
  expect(view.rows(1, 1).at(0) == 3 && view.bytes().size() == 6 * size_of(view.dtype()));
  expect(Tensor(tensor.view()) == tensor && Tensor(shape, std::vector<float>(6)).size() == 6);
  tensor.resize({1}, DType::uint8);

  expect(sum_of(counting(shape).values<float>()) == 15);
  expect(count_of(counting(shape).values<float>()) == 6 && count_of(counting(shape).bytes()) == 24);
  expect(*std::ranges::max_element(counting(shape).values<float>()) == 5);
  expect(Tensor(counting(shape).rows(1, 1)).at(2) == 5 && counting(shape).shape()[1] == 3);

  const auto [values, indices] = top_k(counting(shape), 1);
  expect(values.at(1) == 5 && indices.at(1) == 2);
  Tensor halves = apply_scalar(counting(shape), ScalarOp::divide, 2);
  apply_scalar_in_place(halves, ScalarOp::add, 1, 1);
  write_npy("halves.npy", halves);
  expect(read_npy("halves.npy") == halves && read_array("halves.npy").at(1) == 1.5);
  expect(throws<InputError>([] { (void)read_idx("halves.npy"); }));
  static_assert(std::is_base_of_v<Error, DivergenceError> &&
                std::is_base_of_v<Error, UnavailableError>);
}

struct Scale {
  static constexpr std::string_view type = "own_scale";
  double initial = 1;

  void fields(FieldList& list) { list.optional("initial", initial, FieldLimits{.above = 0}); }
  Shape setup(LayerSetup& layer) const {
    layer.add_parameter("factor", {1}, InitialValues{.mean = initial});
    return layer.input();
  }
  template <class T>
  void forward(const ForwardPass<T>& pass) const {
    const TensorSpan<const T> x = pass.input();
    for (Index i = 0; i < x.size(); ++i) pass.output()[i] = pass.parameter()[0] * x[i];
  }
  template <class T>
  void backward(const BackwardPass<T>& pass) const {
    for (Index i = 0; i < pass.input().size(); ++i) {
      pass.input_gradient()[i] = pass.parameter(0)[0] * pass.output_gradient()[i];
      pass.parameter_gradient()[0] += pass.input(0)[i] * pass.output_gradient()[i];
    }
  }
};

struct FastScale {
  template <class T>
  static void forward(const Scale& layer, const ForwardPass<T>& pass) {
    layer.forward(pass);
  }
  template <class T>
  static void backward(const Scale& layer, const BackwardPass<T>& pass) {
    layer.backward(pass);
  }
  static std::string decline(const Scale& /*layer*/, const HelperQuery& /*query*/) { return {}; }
};

void use_settings() {
  Pool2D pool{PoolMode::avg, 2, Size2D{1, 2}, Padding::same(), true};
  const std::optional<Size2D> stride = pool.stride;
  expect(pool.stride.has_value() && pool.stride->columns == 2 && pool.stride != std::nullopt);
  pool.stride = std::nullopt;
  pool.stride = 3;
  pool.stride = stride;
  pool = {.kernel = 2, .stride = {{2, 1}}};
  expect(pool.stride.value_or(0).rows == 2 && !Pool2D{.kernel = 2, .stride = {}}.stride);

  const Output head{2, false, Activation::identity, Loss::mse, 0, {1, 2}, WeightInit::he, 0.1};
  static_assert(std::is_same_v<decltype(head.activation), Activation>);
  expect(Output{}.activation == Activation::softmax && head.bias_init == 0.1);
  expect(LayerConfig(head).get_if<Output>()->loss == Loss::mse);

  for (const Updater& updater : std::vector<Updater>{
           Sgd{StepSchedule{Unit::iteration, 0.1, 0.5, 2}}, Nesterovs{ExponentialSchedule{}, 0.8},
           Adam{.learning_rate = CosineSchedule{.length = 2}, .clip_norm = 1},
           RmsProp{.learning_rate = PiecewiseSchedule{.boundaries = {1}, .values = {0.1, 0.01}}}}) {
    const NetworkConfig config =
        NetworkConfig::builder().input({2}).updater(updater).layer(head).build();
    expect(NetworkConfig::from_json(config.to_json()) == config);
  }
  expect(resnet(18, 2).layers.size() > 40 && !Config::schema().empty());
}

NetworkConfig every_layer() {
  return NetworkConfig::builder()
      .seed(1)
      .dtype(DType::float32)
      .input({1, 4, 4})
      .activation(Activation::tanh)
      .weight_init(WeightInit::xavier)
      .bias_init(0.1)
      .l1(1e-5)
      .l2(1e-4)
      .weight_decay(1e-4)
      .layer(Conv2D{.n_out = 2, .kernel = {3, 3}, .padding = 1}, Wiring{.name = "stem"})
      .layer(DepthwiseConv2D{.kernel = 1})
      .layer(BatchNorm{})
      .layer(LRN{}, {"branch"})
      .layer(Add{}, {"sum", {"stem", "branch"}})
      .layer(Concat{}, {.name = "both", .inputs = {"sum", "stem"}})
      .layer(TileAssembly{2}, {.inputs = {"both", "both"}})
      .layer(Pool2D{.kernel = 2})
      .layer(GlobalPool{PoolMode::max})
      .layer(Dropout{0.1})
      .layer(Dense{.n_out = 4})
      .layer(ActivationLayer{Activation::elu})
      .layer(Output{.n_out = 2})
      .build();
}

class Repeater : public DataSetIterator {
 public:
  explicit Repeater(DataSet data) : data_(std::move(data)) {}
  void reset(Index /*epoch*/) override { left_ = 2; }
  bool next(DataSet& batch) override {
    batch = {data_.features, data_.labels};
    return left_-- > 0;
  }

 private:
  DataSet data_;
  int left_ = 0;
};

struct Counter : TrainingListener {
  void on_iteration(const MultiLayerNetwork& /*network*/, const IterationReport& report) override {
    const auto [iteration, epoch, examples, score, rate] = report;
    if (iteration >= epoch && examples > 0 && score > 0 && rate > 0) ++steps;
  }
  void on_epoch_end(const MultiLayerNetwork& /*network*/, Index /*epoch*/) override { ++epochs; }

  int steps = 0;
  int epochs = 0;
};

void use_evaluation(const Evaluation& result) {
  expect(result.classes() == 2 && result.examples() > 0 && result.score() > 0);
  expect(result.accuracy() <= result.top_k_accuracy(2) && !result.confusion().empty());
  expect(result.confusion(0, 1) >= 0 && result.f1() <= 1 &&
         result.precision(0) + result.recall() >= 0);
  expect(!result.is_regression() && !result.is_multi_label());
}

void use_network() {
  const RuntimeConfig runtime{Helpers::cpu,
                              {{"lrn", Helpers::reference}},
                              Workspaces{WorkspaceMode::none},
                              1,
                              CudnnOptions{.tf32 = false}};
  MultiLayerNetwork network(every_layer(), runtime);
  DataSet data{apply_scalar(counting({4, 1, 4, 4}), ScalarOp::divide, 64),
               Tensor({4}, std::vector<Index>{0, 1, 1, 0})};
  auto& [features, labels] = data;
  const auto counter = std::make_shared<Counter>();
  network.add_listener(counter);
  InMemoryIterator batches({features, labels}, BatchOptions{2, true, 1, Share{0, 1}});
  Repeater repeater(batches.data());
  network.fit({features, labels});
  network.fit(batches);
  network.fit(batches, {});
  network.fit(repeater, std::size_t{2});
  expect(counter->steps == 7 && counter->epochs == 3 && network.iteration() == 7 &&
         network.epoch() == 3);

  const auto [score, output, gradients] = network.gradients({features, labels});
  expect(score == network.score({features, labels}, Mode::training) &&
         gradients.contains("stem.bias"));
  expect(network.output(features).shape() == output.shape());
  expect(network.output(features, "sum") == network.activations(features).at("sum"));
  use_evaluation(network.evaluate({features, labels}));
  use_evaluation(network.evaluate(repeater));

  network.set_class_names({"no", "yes"});
  network.set_parameter(network.parameter_names().front(), network.parameter("stem.weight"));
  network.save("model.safetensors");
  MultiLayerNetwork model = MultiLayerNetwork::load("model.safetensors", runtime).clone();
  const WeightReport report = model.load_weights("model.safetensors");
  expect(report.skipped.empty() && model.class_names()[1] == "yes" &&
         model.config() == every_layer());
  expect(load_start(model, TrainingConfig{.weights = "model.safetensors"}).unchanged.empty());

  write_npy("x.npy", features);
  write_npy("y.npy", labels);
  expect(load_data(DataSource{DataFormat::npy, "x.npy", "y.npy"}, model.config()).size() == 4);
  expect(throws<InputError>([&] { (void)predict_images(model, {"absent.png"}); }));
  expect(throws<InputError>(
      [&] { (void)train_across(model, MPI_COMM_WORLD, RankStatistics::per_rank); }));
  expect(throws<InputError>([] { (void)threads_for_rank(MPI_COMM_WORLD); }));
}

void use_checks() {
  register_layer<Scale>();
  register_helper<Scale, FastScale>();
  const LayerTestReport report =
      test_layer({.layer = layer_from_json(R"({"type": "own_scale", "initial": 2})"),
                  .inputs = {{3}},
                  .range = InputRange{-1, 1},
                  .modules = {TestModule::gradients, TestModule::helpers}});
  expect(report.passed() && report.result_of(TestModule::helpers).verdict() == Verdict::passed);

  const NetworkConfig config =
      NetworkConfig::builder().input({3}).layer(Scale{}).layer(Output{.n_out = 2}).build();
  const TestCase prototype{.helpers = Helpers::cpu, .phases = {Phase::forward, Phase::backward}};
  const ValidationReport validation =
      validate(config, standard_cases(config, prototype), ValidationOptions{.threads = 1});
  const CaseResult& first = validation.cases.front();
  expect(validation.passed() && !first.failure && first.phases.at(Phase::forward).passed);
}

void use_files() {
  std::ofstream("table.csv") << "size,kind,price\n1,a,10\n2,b,21\n3,a,29\n4,b,40\n";
  Config config = Config::from_json(R"({"network": {"input": [3], "layers": [
      {"type": "output", "n_out": 1, "activation": "identity", "loss": "mse"}]}})");
  config.data = DataConfig{
      .train = DataSource{.type = DataFormat::csv, .path = "table.csv", .label = "price"},
      .images = ImageOptions{ImagePreprocessing{Resize::crop}, Augmentation{}, Unreadable::error},
      .table = TableOptions{.empty_cells = EmptyCells::fill, .decimal = DecimalMark::point}};
  config.training = {2, 1, true, {}, BestBy::score, EarlyStopping{3, 0.1}};
  std::ofstream("config.json") << config.to_json();
  config = Config::load("config.json");

  MultiLayerNetwork network(config.network, config.runtime);
  network.fit(*training_batches(network, config), 200);
  const Evaluation result = evaluate(network, config.data);
  expect(result.is_regression() && result.rmse() < 2 && result.mae() < 2 && result.r2() > 0.9);
  expect(predict_row(network, {{"size", "2"}, {"kind", "b"}}).at(0) ==
         predict_table(network, "table.csv").at(1));

  network.save("table.safetensors");
  expect(export_onnx("table.safetensors", "table.onnx").network.layers.size() == 1);
  const Conversion back =
      import_onnx("table.onnx", "back.safetensors", ImportOptions{.input = Shape{3}});
  expect(back.network.input == Shape{3});
  expect(throws<InputError>([] { import_deeplearning4j("table.csv", "none.safetensors"); }));
}

}  // namespace

int main() try {
  use_tensors();
  use_settings();
  use_network();
  use_checks();
  use_files();
  std::cout << "all holds\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
