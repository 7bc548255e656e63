#include "layers/builtin/blas.hpp"

#include <cblas.h>
#include <dlfcn.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <type_traits>
#include <vector>

#include <lamina/error.hpp>
#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "core/threads.hpp"

namespace lamina::reference {
namespace {

/// What OpenBLAS maps for each of its threads as it loads, and for each product that is running.
constexpr std::size_t buffer_bytes = std::size_t{129} << 20;
/// Its code, and that of the Fortran and OpenMP libraries that it brings.
constexpr std::size_t code_bytes = std::size_t{64} << 20;

bool can_map(std::size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return start != MAP_FAILED && munmap(start, bytes) == 0;
}

bool address_space_is_limited() {
  return std::ranges::any_of(std::array{RLIMIT_AS, RLIMIT_DATA}, [](auto resource) {
    rlimit limit{};
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  });
}

/// As OpenBLAS counts them, which is with no regard to affinity.
std::size_t threads_of_openblas() {
  const char* setting = std::getenv("OMP_NUM_THREADS");
  const long wanted = setting == nullptr ? 0 : std::strtol(setting, nullptr, 10);
  const long cpus = sysconf(_SC_NPROCESSORS_CONF);
  return wanted > 0 ? std::min(wanted, cpus) : cpus;
}

void require_room_to_load() {
  const std::size_t threads = threads_of_openblas();
  const std::size_t bytes = code_bytes + (threads + 1) * buffer_bytes;
  if (can_map(bytes)) return;
  throw InputError(fmt::format(
      "the reference runs on OpenBLAS, which needs {} of address space, past the limit that ulimit "
      "-v or -d sets; raise it{}",
      format_bytes(bytes), threads > 1 ? ", or set OMP_NUM_THREADS=1 so that it needs less" : ""));
}

void* open_openblas() {
  require_room_to_load();
  const char* path = std::getenv("LAMINA_OPENBLAS");
  if (path == nullptr || *path == '\0') path = LAMINA_OPENBLAS;
  // Under OMP_PROC_BIND, OpenMP binds the thread that loads it to one core.
  cpu_set_t affinity;
  const bool has_affinity = sched_getaffinity(0, sizeof affinity, &affinity) == 0;
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (has_affinity) sched_setaffinity(0, sizeof affinity, &affinity);
  if (library != nullptr) return library;
  throw UnavailableError(fmt::format(
      "the reference runs on OpenBLAS, which does not load ({}); install libopenblas0-openmp, or "
      "give its path in LAMINA_OPENBLAS",
      dlerror()));
}

template <class Function>
Function* symbol_in(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

/// OpenBLAS uses the host's OpenMP if there is one. Null if neither has any.
template <class Function>
Function* openmp_symbol(void* library, const char* name) {
  auto* of_host = symbol_in<Function>(RTLD_DEFAULT, name);
  return of_host != nullptr ? of_host : symbol_in<Function>(library, name);
}

std::atomic<const char*> loaded_configuration = nullptr;

class OpenBlas {
 public:
  OpenBlas() { loaded_configuration = required<char*()>("openblas_get_config")(); }

  /// One product on this thread alone. OpenBLAS's own threading would ignore `runtime.threads`.
  template <class T, class... Arguments>
  void multiply(Arguments... arguments) const {
    const int previous = openmp_threads_ == nullptr ? 1 : openmp_threads_();
    if (previous != 1) set_openmp_threads_(1);  // a setting of this thread
    if constexpr (std::is_same_v<T, float>) {
      sgemm_(arguments...);
    } else {
      dgemm_(arguments...);
    }
    if (previous != 1) set_openmp_threads_(previous);
  }

  /// Calls `run(threads)` with as many of the `wanted` threads as there is room to give a buffer.
  template <class Run>
  void with_buffers(int wanted, const Run& run) {
    if (!is_limited_) {
      run(wanted);
      return;
    }
    const std::scoped_lock lock(buffers_mutex_);
    // The room for the first was checked before loading. The others leave as much again free.
    while (buffers_ == 0 || (buffers_ < wanted && can_map(2 * buffer_bytes))) add_buffer();
    run(std::min(wanted, buffers_));
  }

 private:
  template <class Function>
  Function* required(const char* name) const {
    if (auto* function = symbol_in<Function>(library_, name)) return function;
    throw UnavailableError(
        fmt::format("the reference's library has no {}; LAMINA_OPENBLAS must name OpenBLAS", name));
  }

  /// OpenBLAS keeps a buffer that is freed, and maps another only when all are in use.
  void add_buffer() {
    std::vector<void*> held(buffers_ + 1);
    for (void*& buffer : held) buffer = required<void*(int)>("blas_memory_alloc")(0);
    for (void* buffer : held) required<void(void*)>("blas_memory_free")(buffer);
    ++buffers_;
  }

  void* library_ = open_openblas();
  decltype(cblas_sgemm)* sgemm_ = required<decltype(cblas_sgemm)>("cblas_sgemm");
  decltype(cblas_dgemm)* dgemm_ = required<decltype(cblas_dgemm)>("cblas_dgemm");
  int (*openmp_threads_)() = openmp_symbol<int()>(library_, "omp_get_max_threads");
  void (*set_openmp_threads_)(int) = openmp_symbol<void(int)>(library_, "omp_set_num_threads");
  bool is_limited_ = address_space_is_limited();
  std::mutex buffers_mutex_;
  int buffers_ = 0;
};

OpenBlas& openblas() {
  static OpenBlas library;
  return library;
}

}  // namespace

std::string blas_description() {
  const char* configuration = loaded_configuration;
  return configuration != nullptr ? configuration : "OpenBLAS, loaded when the reference runs";
}

// Each task is one block of the result.
template <class T>
void matmul(const Matrix<T>& a, const Matrix<T>& b, T* result, Write write, int threads) {
  constexpr Index block_side = 256;
  const Index depth = a.is_transposed ? a.rows : a.columns;
  const Blocks rows = Blocks::up_to(a.is_transposed ? a.columns : a.rows, block_side);
  const Blocks columns = Blocks::up_to(b.is_transposed ? b.rows : b.columns, block_side);
  const auto order = [](const Matrix<T>& m) { return m.is_transposed ? CblasTrans : CblasNoTrans; };
  const auto narrow = [](Index size) { return static_cast<blasint>(size); };
  OpenBlas& blas = openblas();
  const auto multiply_block = [&](Index task, int /*worker*/) {
    const Range down = rows[task / columns.count()];
    const Range across = columns[task % columns.count()];
    blas.multiply<T>(CblasRowMajor, order(a), order(b), narrow(down.size()), narrow(across.size()),
                     narrow(depth), T{1}, a.values + down.begin * (a.is_transposed ? 1 : a.columns),
                     narrow(a.columns), b.values + across.begin * (b.is_transposed ? b.columns : 1),
                     narrow(b.columns), write == Write::add ? T{1} : T{0},
                     result + down.begin * columns.total() + across.begin, narrow(columns.total()));
  };
  const Index tasks = rows.count() * columns.count();
  blas.with_buffers(static_cast<int>(std::min<Index>(threads, tasks)), [&](int with_room) {
    parallel_for(with_room, tasks, Denormals::keep, multiply_block);
  });
}

template void matmul(const Matrix<float>&, const Matrix<float>&, float*, Write, int);
template void matmul(const Matrix<double>&, const Matrix<double>&, double*, Write, int);

}  // namespace lamina::reference
