#include "cli/command_line.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <limits>
#include <memory>
#include <new>
#include <span>
#include <sstream>

#include <CLI/CLI.hpp>

#include <lamina/loaders.hpp>
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/info.hpp"
#include "cli/launch.hpp"
#include "commands/conversion.hpp"

namespace lamina::cli {
namespace {

constexpr Index most_threads = 1024;  // as for runtime.threads

CLI::IsMember one_of(std::span<const std::string_view> names) {
  return CLI::IsMember(std::vector<std::string>(names.begin(), names.end()));
}

CLI::Validator at_least_one() {
  return CLI::Range(Index{1}, Shape::max_elements).description("AT LEAST 1");
}

void add_common_options(CLI::App& command, CommonOptions& options) {
  CLI::App& group = *command.add_option_group("Common options");
  group.add_option("--helpers", options.helpers, "Which code runs the layers")
      ->check(one_of(helpers_names));
  group
      .add_option("--workspace", options.workspace, "One planned arena, or an allocation per value")
      ->check(one_of(workspace_names));
  group.add_option("--threads", options.threads, "Default: the CPUs that this process may use")
      ->check(CLI::Range(Index{1}, most_threads));
  group.add_option("--set", options.settings, "Override a config value; may be repeated")
      ->type_name("PATH.TO.KEY=VALUE")
      ->allow_extra_args(false);
  group.add_flag("--json", options.json, "Print the result as JSON");
}

/// For images that have masks or targets.
template <class Options>
void add_pair_options(CLI::App& command, Options& options) {
  CLI::Option* masks = command.add_option("--masks", options.masks,
                                          "The folder with a mask of the same name for each image");
  command
      .add_option("--unlabelled", options.unlabelled,
                  "A value of the masks that is no class, as 255 or 224,224,192; may be repeated")
      ->allow_extra_args(false);
  command
      .add_option("--targets", options.targets,
                  "The folder with a picture to make of each image; its own for an autoencoder")
      ->excludes(masks);
}

void add_model_use_options(CLI::App& command, ModelUseOptions& options) {
  command.add_option("--images", options.images, "The folder of the images that a table names");
  command
      .add_option("--threshold", options.thresholds,
                  "What class 1 of two must pass, or each of several labels, as 0.3,0.5,0.6")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::Range(0.0, 1.0).description(""));
  command.add_flag("--tiles", options.tiles,
                   "Take pictures that are larger than those of training in overlapping tiles");
}

/// Suggests a command that starts the word, as in "evaluate", or that has nearly the same letters.
std::string unknown_command(std::string_view word, const std::vector<std::string_view>& names) {
  const auto distance = [&](std::string_view name) -> std::size_t {
    if (word.starts_with(name) || name.starts_with(word)) return 0;
    std::string rest(word);
    std::size_t missing = 0;
    for (const char letter : name) {
      const std::size_t place = rest.find(letter);
      if (place == std::string::npos) {
        ++missing;
      } else {
        rest.erase(place, 1);
      }
    }
    return missing + rest.size();
  };
  const std::string_view nearest = std::ranges::min(names, {}, distance);
  const bool is_near = distance(nearest) <= (nearest.size() > 4 ? 2 : 1);
  return fmt::format("unknown command \"{}\"{} Valid: {}", word.substr(0, 80),
                     is_near ? fmt::format("; did you mean \"{}\"?", nearest) : ".",
                     fmt::join(names, ", "));
}

/// For the commands that several ranks can share.
template <class Options, int (*Command)(const Options&)>
int on_ranks(const Options& options) {
  return run_on_ranks([&] { return Command(options); });
}

class CommandLine {
 public:
  explicit CommandLine(const char* program) {
    app_.set_version_flag(
        "--version", [] { return info_text({}); },
        "Print the version, and what can run on this machine");
    app_.require_subcommand(1);
    app_.footer(
        "Exit status: 0 success, 1 a failed check or a score that is not finite, 2 bad\n"
        "usage or input, 3 the helpers asked for cannot run here, 129, 130 or 143\n"
        "training was saved and stopped by SIGHUP, Ctrl-C or SIGTERM.\n\n"
        "Example:\n  lamina train config.json --out run");
    add_train();
    add_eval();
    add_init();
    add_predict();
    add_generate();
    add_summary_and_bench();
    add_trace();
    add_validate(program);
    add_test_layer();
    add_convert();
    add(info, "info", "Show the version, the instruction set, the threads and the back ends",
        "--json");
    add(schema, "schema", "Print a JSON Schema of configs, for an editor", "> lamina.schema.json");
  }

  int run(int argc, char** argv) {
    if (argc > 1 && argv[1][0] != '-' && std::ranges::count(names_, argv[1]) == 0) {
      throw InputError(unknown_command(argv[1], names_));
    }
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? exit_success : exit_bad_input;
    }
    finish_output();
    return status_;
  }

 private:
  template <class Options>
  std::pair<CLI::App&, Options&> add(int (*action)(const Options&), const char* name,
                                     const char* description, const char* example) {
    auto options = std::make_shared<Options>();
    CLI::App& command = *app_.add_subcommand(name, description);
    command.footer(fmt::format("Example:\n  lamina {} {}", name, example));
    command.callback([this, action, options] { status_ = action(*options); });
    add_common_options(command, *options);
    names_.emplace_back(name);
    return {command, *options};
  }

  void add_train() {
    auto [command, options] = add(on_ranks<TrainCommandOptions, train>, "train",
                                  "Train the network of a config on its data",
                                  "config.json --out run --set training.epochs=5");
    command.add_option("CONFIG", options.config, "A JSON config")->required();
    command.add_option("--out", options.out, "The folder for the model, checkpoints and report")
        ->required();
    command.add_option("--weights", options.weights, "Start from a model or a safetensors file");
    command.add_flag("--resume", options.resume, "Go on from the folder's checkpoint, if any");
    command.add_flag("--tensorboard", options.tensorboard, "Write TensorBoard events there too");
  }

  void add_eval() {
    auto [command, options] =
        add(on_ranks<EvalOptions, eval>, "eval", "Measure a model's accuracy on labelled data",
            "run/model.safetensors config.json --json");
    command.add_option("MODEL", options.model, "A model file")->required();
    command
        .add_option("DATA", options.data,
                    "An image folder, a CSV, a text, or a config: its test data, else validation, "
                    "else train")
        ->required();
    command.add_option("--top", options.top, "Also give the accuracy within this many guesses")
        ->check(at_least_one());
    add_pair_options(command, options);
    add_model_use_options(command, options);
  }

  void add_init() {
    auto [command, options] =
        add(init, "init", "Look at photos, a table or a text, and write a config for them",
            "photos --out config.json");
    command.add_option("DATA", options.data,
                       "A folder with a folder for each class, images with --masks or --targets, a "
                       "CSV, or plain text");
    command.add_option("--out", options.out, "The config to write")->required();
    command.add_option("--label", options.labels,
                       "The column to predict, or several; default: label, target, "
                       "class, or the last");
    command.add_option(
        "--minutes", options.minutes,
        "How long training may take on this machine; default: as the data's size suggests");
    command.add_option("--images", options.images, "The folder of the images that the table names");
    add_pair_options(command, options);
    command.add_flag("--tiles", options.tiles,
                     "With masks or targets: train on parts of the pictures, at their own scale");
    command.add_option("--task", options.task, "Default: as the label's values suggest")
        ->check(CLI::IsMember({"classification", "regression"}));
    CLI::Option* pretrained = command.add_option(
        "--pretrained", options.pretrained,
        "Fine-tune this model: published weights or their folder, an ONNX file, or one of ours");
    command
        .add_flag("--unfreeze", options.unfreeze,
                  "After the new head, train all of that model, at a lower rate")
        ->needs(pretrained);
    CLI::Option* text =
        command.add_option("--text", options.text, "A column of free text; may be repeated")
            ->allow_extra_args(false);
    CLI::Option* sequence = command
                                .add_option("--sequence", options.sequence,
                                            "Rows that share this column are one series")
                                ->excludes(text);
    command
        .add_option("--forecast", options.forecast, "Predict this many further values of the label")
        ->check(at_least_one())
        ->excludes(text, sequence);
    CLI::Option* group = command.add_option(
        "--group", options.group, "Rows that share this column are held out together, or not");
    command.add_option("--time", options.time, "Hold out the latest rows, by this column")
        ->excludes(group);
  }

  void add_generate() {
    auto [command, options] =
        add(generate, "generate", "Continue a text, with a model of plain text",
            "run/model.safetensors --prompt 'Once upon' --length 200");
    command.add_option("MODEL", options.model, "A model file")->required();
    command.add_option("--prompt", options.prompt, "The text to continue");
    command.add_option("--length", options.length, "How many characters to add; default: 500");
    command.add_option("--temperature", options.temperature,
                       "0 always takes the likeliest, and more is bolder; default: 0.8");
    command.add_option("--seed", options.seed, "Another gives another text; default: 0")
        ->check(CLI::Range(Index{0}, std::numeric_limits<Index>::max()).description(""));
  }

  void add_predict() {
    auto [command, options] = add(predict, "predict", "Run a model on new examples",
                                  "run/model.safetensors photo.jpg --top 3");
    command.add_option("MODEL", options.model, "A model file")->required();
    command
        .add_option(
            "INPUT", options.inputs,
            "Images, folders of them, CSV, .npy or IDX files, or - for a CSV on standard input")
        ->required();
    command.add_option("--top", options.top, "How many classes to give for each example")
        ->check(at_least_one());
    command.add_option(
        "--out", options.out,
        "Write a .csv or .json file, the outputs as .npy, or masks and pictures into FOLDER/");
    CLI::Option* keep =
        command
            .add_option("--keep", options.keep,
                        "A column of the input for the CSV or JSON to carry; may be repeated")
            ->type_name("COLUMN")
            ->allow_extra_args(false);
    command.add_flag("--keep-all", options.keep_all, "Carry every column of the input")
        ->excludes(keep);
    command.add_flag("--probabilities", options.probabilities, "Add a column for each class");
    command.add_flag("--explain", options.explain,
                     "Write Grad-CAM overlays too, into --out FOLDER/ or else explanations/");
    add_model_use_options(command, options);
    command.add_option(
        "--layer", options.layer,
        "Give this layer's outputs, as embeddings; input gives the network's inputs");
    command.add_option("--lengths", options.lengths, "The length of each sequence, as .npy");
  }

  void add_summary_and_bench() {
    for (auto [command, options] :
         {add(summary, "summary", "Show layers, shapes, parameters, memory and helpers",
              "config.json --set training.batch_size=128"),
          add(on_ranks<NetworkOptions, bench>, "bench",
              "Time training steps and inference on random data",
              "config.json --threads 2 --json")}) {
      command.add_option("CONFIG", options.config, "A JSON config or a model file")->required();
    }
  }

  void add_trace() {
    auto [command, options] = add(
        trace, "trace", "Save the output, score and gradients of one training-mode pass",
        "config.json --weights w.safetensors --features x.npy --labels y.npy --out t.safetensors");
    command.add_option("CONFIG", options.config, "A JSON config")->required();
    command.add_option("--weights", options.weights, "Default: the weights that the seed gives");
    command.add_option("--features", options.features, "One batch, as .npy or IDX")->required();
    command.add_option("--labels", options.labels, "Its class ids or targets")->required();
    command.add_option("--lengths", options.lengths, "The length of each sequence, as .npy");
    command.add_option("--out", options.out, "The safetensors file to write")->required();
    command.add_flag("--activations", options.activations, "Add every layer's output");
  }

  void add_validate(const char* program) {
    auto [command, options] =
        add(validate, "validate", "Check the fast helpers against the reference, on this machine",
            "config.json --helpers cpu --layers conv2d pool2d");
    options.program = program;
    command.add_option("CONFIG", options.config, "A JSON config or a trained model")->required();
    command.add_option("--layers", options.layers, "The layer types to check; default: all");
    command.add_option("--weights", options.weights, "A model or a safetensors file");
    command.add_flag("--data", options.data, "Use the config's training data, and not random data");
  }

  void add_test_layer() {
    auto [command, options] =
        add(test_layer, "test-layer", "Check one layer's gradients, JSON and helpers, and time it",
            R"('{"type": "conv2d", "n_out": 8, "kernel": 3}' --input 3,32,32)");
    command.add_option("LAYER_JSON", options.layer, "One layer: a file, or the JSON itself")
        ->required();
    // With "extra" arguments, CLI11 would take [3,8,8] for three values.
    constexpr int most_inputs = 10000;
    command.add_option("--input", options.inputs, "One example of each input, as C,H,W, C,T or F")
        ->type_name("SHAPE")
        ->required()
        ->expected(1, most_inputs)
        ->allow_extra_args(false);
    command.add_option("--batch", options.batch, "The batch size; default: 8");
    command.add_option("--trials", options.trials, "How often each pass is timed; default: 5");
    command.add_option("--seed", options.seed, "For the inputs and parameters; default: 0")
        ->check(CLI::Range(Index{0}, std::numeric_limits<Index>::max()).description(""));
    command.add_option("--range", options.range, "The lowest and the highest input")->expected(2);
    command.add_option("--dtype", options.dtype, "The precision that is timed; default: float32")
        ->check(CLI::IsMember({"float32", "float64"}));
    command.add_option("--out", options.out, "The folder for report.md and report.json")
        ->capture_default_str();
  }

  void add_convert() {
    auto [command, options] = add(
        convert, "convert", "Import from ONNX or Deeplearning4j, export as ONNX, or halve a model",
        "run/model.safetensors model.onnx");
    command.add_option("IN", options.in, "An .onnx file, a Deeplearning4j .zip or a model")
        ->required();
    command.add_option("OUT", options.out, "The .safetensors or .onnx file to write")->required();
    command
        .add_option("--input", options.input,
                    "One example, where IN does not give its shape; a sequence is C,T")
        ->type_name("C,H,W");
    command.add_option("--task", options.task, "What the outputs mean; default: as IN suggests")
        ->check(CLI::IsMember({"classification", "multi_label", "regression"}));
    command
        .add_option("--dtype", options.dtype, "Store the weights so, without the updater's state")
        ->check(CLI::IsMember({"float32", "bfloat16", "float16"}));
    command.add_flag("--weights-only", options.weights_only,
                     "Leave out Deeplearning4j's updater and other training settings");
    command.add_flag("--with-preprocessing", options.with_preprocessing,
                     "Put the normalisation of pixels and the label's scale into the ONNX graph");
    command.add_flag("--mirrored", options.mirrored,
                     "Write a model that takes the mean over each picture and its mirror image");
  }

  CLI::App app_{"Lamina trains neural networks that are described in JSON.", "lamina"};
  std::vector<std::string_view> names_;
  int status_ = exit_success;
};

bool has_address_space_limit() {
  rlimit space{};
  return getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY;
}

int fail(std::string_view message, int status) {
  const bool may_be_the_limit = message.starts_with("out of memory") && has_address_space_limit();
  log_error(fmt::format("{}{}", message,
                        may_be_the_limit ? "; ulimit -v is set, so try a higher one" : ""));
  return status;
}

}  // namespace
}  // namespace lamina::cli

int lamina_program(int argc, char** argv) {
  using namespace lamina::cli;
  // OpenBLAS would map 128 MiB for each CPU, for threads that it is never asked to start.
  setenv("OMP_NUM_THREADS", "1", /*overwrite=*/1);
  // A limit on file sizes then fails a write as a full disk does: with a message, and nothing left.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return CommandLine(argv[0]).run(argc, argv);
  } catch (const lamina::DivergenceError& error) {
    return fail(error.what(), exit_failed);
  } catch (const lamina::UnavailableError& error) {
    return fail(error.what(), exit_unavailable);
  } catch (const lamina::UnreadableImages& error) {
    for (const std::string& line : error.lines()) log_error(line);
    return fail(error.summary(), exit_bad_input);
  } catch (const lamina::commands::Refusal& error) {
    std::istringstream lines(error.what());
    for (std::string line; std::getline(lines, line);) log_error(line);
    return exit_bad_input;
  } catch (const std::bad_alloc&) {
    return fail("out of memory; use a smaller batch size or network", exit_bad_input);
  } catch (const std::exception& error) {
    return fail(error.what(), exit_bad_input);
  }
}
