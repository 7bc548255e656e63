#include <filesystem>
#include <memory>
#include <optional>

#include <lamina/training.hpp>
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/launch.hpp"
#include "cli/signals.hpp"

namespace lamina::cli {
namespace {

/// Shows a run on the console, and passes signals on to it.
class RunConsole final : public RunObserver, public TrainingListener {
 public:
  explicit RunConsole(const TrainCommandOptions& options) : options_(options) {}

  void on_notice(std::string_view message) override {
    clear_status();
    log_info(message);
  }
  void on_warning(std::string_view message) override {
    clear_status();
    log_warning(with_config_named(message, options_.config, options_));
  }
  void on_images_checked(Index done, Index total) override {
    line_.show_images_checked(done, total);
  }
  void on_outputs_cached(Index done, Index total) override {
    if (!progress_ || total == 0) return;
    const commands::Status status = progress_->caching(done, total);
    if (line_.is_due()) line_.show(status);
  }
  void on_weights_loaded(const WeightReport& report, const std::filesystem::path& file) override {
    commands::report_weights(console(), report, file.string());
  }
  // Until now there was nothing to save, so a signal has ended the program at once.
  void on_start(const RunStart& start) override {
    is_first_rank() ? defer_stop_signals() : ignore_stop_signals();
    progress_.emplace(start, member_);
    line_.clear();
  }
  void on_member(Index member, Index members, Index first_epoch) override {
    member_ = {member, members, first_epoch};
  }
  void on_epoch(const EpochReport& report) override {
    const std::string text = progress_ ? progress_->line_for(report) : "";
    if (!text.empty()) on_notice(text);
  }
  void on_saving(bool is_saving) noexcept override { set_saving(is_saving); }

  void on_iteration(const MultiLayerNetwork& /*network*/, const IterationReport& report) override {
    if (!progress_) return;
    progress_->add(report);
    if (line_.is_due()) line_.show(progress_->status());
  }
  // A signal handler may not touch a std::stop_source, so the run asks here instead.
  [[nodiscard]] bool wants_to_stop() const override { return poll_stop_signal(); }

  void clear_status() { line_.clear(); }

 private:
  const TrainCommandOptions& options_;
  StatusLine line_;
  commands::Progress::Member member_;
  std::optional<commands::Progress> progress_;
};

/// The library gives the JSON path of a fault in the config, but does not know the config's file.
TrainResult train_naming_config(const std::string& file, const Config& config,
                                const TrainOptions& options) {
  try {
    return lamina::train(config, options);
  } catch (const InputError& error) {
    const std::string message = error.what();
    if (!message.starts_with("training.") && !message.starts_with("network.") &&
        !message.starts_with("data.train: ")) {
      throw;
    }
    throw InputError(file + ": " + message);
  }
}

}  // namespace

int train(const TrainCommandOptions& options) {
  Config config = load_network_config(options.config, options);
  if (!options.weights.empty()) config.training.weights = options.weights;
  fit_to_ranks(config.runtime);
  const auto watcher = std::make_shared<RunConsole>(options);
  const TrainResult result =
      train_naming_config(options.config, config,
                          {.out = options.out,
                           .resume = options.resume,
                           .listeners = {watcher},
                           .tensorboard = options.tensorboard,
                           .name = std::filesystem::path(options.config).filename().string(),
                           .observer = watcher,
                           .team = team()});
  watcher->clear_status();
  print_line(options.json ? result.to_json() : result.to_text());
  return result.finished ? exit_success : exit_signal_base + stop_signal();
}

}  // namespace lamina::cli
