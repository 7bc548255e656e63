#include "loaders/images/decode_ahead.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <exception>
#include <map>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace lamina {
namespace {

/// The reader loads the image again, and reports the failure from its own thread.
std::optional<Picture> try_to_load(const DecodeAhead::Load& load, Index example) {
  try {
    return load(example);
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace

class DecodeAhead::Crew {
 public:
  Crew(const Load& load, int threads) : load_(load) {
    workers_.reserve(threads);
    while (std::ssize(workers_) < threads && add_worker()) continue;
  }

  [[nodiscard]] bool is_of_this_process() const { return process_ == getpid(); }
  void want(const std::vector<Index>& examples);
  [[nodiscard]] std::optional<Picture> take(Index example);

 private:
  bool add_worker() {
    try {
      workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
      return true;
    } catch (const std::system_error&) {
      return false;
    }
  }

  void work(const std::stop_token& stop);

  const Load& load_;
  pid_t process_ = getpid();
  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::deque<Index> queue_;
  /// All that a worker has started on. Unset, it is still being loaded or could not be.
  std::map<Index, std::optional<Picture>> started_;
  std::vector<std::jthread> workers_;
};

void DecodeAhead::Crew::want(const std::vector<Index>& examples) {
  {
    const std::scoped_lock lock(mutex_);
    decltype(started_) kept;
    queue_.clear();
    for (const Index example : examples) {
      if (auto node = started_.extract(example)) {
        kept.insert(std::move(node));
      } else {
        queue_.push_back(example);
      }
    }
    started_ = std::move(kept);
  }
  has_work_.notify_all();
}

std::optional<Picture> DecodeAhead::Crew::take(Index example) {
  const std::scoped_lock lock(mutex_);
  auto node = started_.extract(example);
  if (!node) return std::nullopt;
  return std::move(node.mapped());
}

void DecodeAhead::Crew::work(const std::stop_token& stop) {
  setpriority(PRIO_PROCESS, gettid(), 19);  // on Linux, of this thread alone
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [&] { return !queue_.empty(); }) && !stop.stop_requested()) {
    const Index example = queue_.front();
    queue_.pop_front();
    started_.try_emplace(example);
    lock.unlock();
    std::optional<Picture> picture = try_to_load(load_, example);
    lock.lock();
    if (const auto slot = started_.find(example); slot != started_.end()) {
      slot->second = std::move(picture);
    }
  }
}

DecodeAhead::DecodeAhead(Load load, int threads) : load_(std::move(load)), threads_(threads) {}

DecodeAhead::~DecodeAhead() { abandon_if_forked(); }

void DecodeAhead::want(const std::vector<Index>& examples) { crew().want(examples); }

std::optional<Picture> DecodeAhead::take(Index example) { return crew().take(example); }

void DecodeAhead::abandon_if_forked() {
  if (crew_ && !crew_->is_of_this_process()) (void)crew_.release();
}

DecodeAhead::Crew& DecodeAhead::crew() {
  abandon_if_forked();
  if (!crew_) crew_ = std::make_unique<Crew>(load_, threads_);
  return *crew_;
}

}  // namespace lamina
