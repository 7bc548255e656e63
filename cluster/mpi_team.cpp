#include "cluster/mpi_team.hpp"

#include <fmt/core.h>

#include <array>
#include <limits>

#include <lamina/error.hpp>
#include <lamina/version.hpp>
#include "core/arithmetic.hpp"
#include "core/dtype.hpp"

namespace lamina {
namespace {

/// MPI counts in 32 bits, and takes temporary memory for the whole of each sum.
constexpr Index piece_bytes = Index{4} << 20;

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error(fmt::format("MPI failed: {}; check the links between the ranks", text.data()));
}

bool is_running() {
  int has_started = 0;
  int has_ended = 0;
  MPI_Initialized(&has_started);
  MPI_Finalized(&has_ended);
  return has_started != 0 && has_ended == 0;
}

int ranks_on_this_machine(MPI_Comm ranks) {
  MPI_Comm here = MPI_COMM_NULL;
  int count = 0;
  check(MPI_Comm_split_type(ranks, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &here));
  check(MPI_Comm_size(here, &count));
  check(MPI_Comm_free(&here));
  return count;
}

void require_one_version(Team& team) {
  const std::vector<std::string> versions = team.exchange("the start", LAMINA_VERSION);
  for (std::size_t rank = 1; rank < versions.size(); ++rank) {
    if (versions[rank] == versions[0]) continue;
    throw InputError(fmt::format(
        "rank {} runs Lamina {} and rank 0 runs {}; install one version on every machine", rank,
        versions[rank], versions[0]));
  }
}

class Communicator {
 public:
  explicit Communicator(MPI_Comm original) {
    check(MPI_Comm_dup(original, &copy_));
    check(MPI_Comm_set_errhandler(copy_, MPI_ERRORS_RETURN));
  }
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() {
    if (is_running()) MPI_Comm_free(&copy_);
  }

  [[nodiscard]] MPI_Comm get() const { return copy_; }

 private:
  MPI_Comm copy_ = MPI_COMM_NULL;
};

class MpiTeam final : public Team {
 public:
  MpiTeam(MPI_Comm ranks, int rank, int size, bool overlaps)
      : Team(rank, size), at_once_(ranks), meanwhile_(ranks), overlaps_(overlaps) {}

  void copy_from_leader(std::span<std::byte> bytes) override {
    check(MPI_Bcast(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, 0, at_once_.get()));
  }

  void sum(std::span<double> values) override {
    check(MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE,
                        MPI_SUM, at_once_.get()));
  }

  void start_sum(void* values, Index count, DType dtype) override {
    const Blocks pieces = Blocks::up_to(count, piece_bytes / static_cast<Index>(size_of(dtype)));
    for (Index i = 0; i < pieces.count(); ++i) {
      const std::span piece(static_cast<std::byte*>(values) + bytes_of(pieces[i].begin, dtype),
                            bytes_of(pieces[i].size(), dtype));
      const auto length = static_cast<int>(pieces[i].size());
      MPI_Datatype type = dtype == DType::float32 ? MPI_FLOAT : MPI_DOUBLE;
      if (!overlaps_) {
        check(MPI_Allreduce(MPI_IN_PLACE, piece.data(), length, type, MPI_SUM, meanwhile_.get()));
        continue;
      }
      // In place, Open MPI would send all of it up and down a tree, which takes log2(ranks) times
      // as long as the exchange of halves that it uses for a copy.
      const auto& terms = terms_.emplace_back(piece.begin(), piece.end());
      check(MPI_Iallreduce(terms.data(), piece.data(), length, type, MPI_SUM, meanwhile_.get(),
                           &sums_.emplace_back()));
    }
  }

  void advance_sums() override {
    int are_done = 0;
    check(
        MPI_Testall(static_cast<int>(sums_.size()), sums_.data(), &are_done, MPI_STATUSES_IGNORE));
    if (are_done != 0) forget_sums();
  }

  void finish_sums() override {
    check(MPI_Waitall(static_cast<int>(sums_.size()), sums_.data(), MPI_STATUSES_IGNORE));
    forget_sums();
  }

 private:
  void forget_sums() {
    sums_.clear();
    terms_.clear();
  }

  std::vector<std::string> gather(const std::string& message) override {
    const std::int64_t length = std::ssize(message);
    std::vector<std::int64_t> all_lengths(size());
    check(
        MPI_Allgather(&length, 1, MPI_INT64_T, all_lengths.data(), 1, MPI_INT64_T, at_once_.get()));
    std::vector<int> lengths;
    std::vector<int> starts;
    std::int64_t total = 0;
    for (const std::int64_t one : all_lengths) {
      starts.push_back(static_cast<int>(total));
      lengths.push_back(static_cast<int>(one));
      total += one;
      if (total > std::numeric_limits<int>::max()) {
        throw InputError(
            "the ranks' outputs for one batch are past the limit of 2 GiB; use smaller batches");
      }
    }
    std::string all(total, '\0');
    check(MPI_Allgatherv(message.data(), lengths[rank()], MPI_CHAR, all.data(), lengths.data(),
                         starts.data(), MPI_CHAR, at_once_.get()));
    std::vector<std::string> messages(size());
    for (int other = 0; other < size(); ++other)
      messages[other] = all.substr(starts[other], lengths[other]);
    return messages;
  }

  Communicator at_once_;
  Communicator meanwhile_;  ///< for the sums that go on beside other calls
  bool overlaps_;
  std::vector<MPI_Request> sums_;
  std::vector<std::vector<std::byte>> terms_;  ///< what this rank adds to each of them
};

}  // namespace

std::shared_ptr<Team> make_team(MPI_Comm ranks, Overlap overlap) {
  if (!is_running()) throw InputError("MPI is not running; call MPI_Init_thread first");
  if (ranks == MPI_COMM_NULL)
    throw InputError("the communicator is null; give one that holds this rank");
  int rank = 0;
  int size = 0;
  check(MPI_Comm_rank(ranks, &rank));
  check(MPI_Comm_size(ranks, &size));
  return std::make_shared<MpiTeam>(
      ranks, rank, size, overlap == Overlap::always || ranks_on_this_machine(ranks) < size);
}

std::shared_ptr<Team> make_team(MPI_Comm ranks) {
  std::shared_ptr<Team> team = make_team(ranks, Overlap::between_machines);
  require_one_version(*team);
  return team;
}

void run_together(Team& team, const std::function<void()>& action) { team.together(action); }

bool is_broken(const Team& team) { return team.is_broken(); }

Share train_across(MultiLayerNetwork& network, MPI_Comm ranks, RankStatistics statistics) {
  const std::shared_ptr<Team> team = make_team(ranks);
  team->together([&] {
    network.join(team, statistics);
    network.copy_from_leader();
  });
  return {team->rank(), team->size()};
}

Index threads_for_rank(MPI_Comm ranks) { return threads_for_rank(*make_team(ranks)); }

}  // namespace lamina
