// The one way in which the core uses threads.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "gramian/runtime/function_ref.hpp"

namespace gramian {

// Runs task(0) ... task(count - 1), started in that order, on the caller and the pool. `flops`
// estimates the whole job: one too small to pay for a second thread runs inline, as does a nested
// one. The first exception stops the rest and is rethrown here. Workers adopt the caller's
// floating-point mode, so results are the same for any number of threads as long as the split
// into tasks depends on sizes alone.
void parallel_for(std::ptrdiff_t count, double flops, FunctionRef<void(std::ptrdiff_t)> task);

// The same for task(first, size) over 0 ... total - 1 in ranges of at most `grain`.
void parallel_ranges(std::ptrdiff_t total, std::ptrdiff_t grain, double flops,
                     FunctionRef<void(std::ptrdiff_t, std::ptrdiff_t)> task);

// Throws if the user has interrupted or another task has failed. parallel_for calls it between
// tasks; a task or a serial loop that can last more than a tenth of a second calls it too.
void checkpoint();

// An event count of finished steps. A task of a parallel_for may wait on steps that earlier tasks
// take, since those have started.
class Progress {
 public:
  void advance();
  // Ends every wait, present and future.
  void abandon();
  bool abandoned() const { return steps_.load() >= kAbandoned; }
  // Passes through checkpoints meanwhile.
  void wait_for(std::ptrdiff_t steps) {
    if (steps_.load() < steps) block_until(steps);
  }

 private:
  static constexpr std::ptrdiff_t kAbandoned = PTRDIFF_MAX / 2;
  void add(std::ptrdiff_t steps);
  void block_until(std::ptrdiff_t steps);

  std::atomic<std::ptrdiff_t> steps_{0};
  std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable changed_;
};

// While one exists, checkpoints on this thread call `poll` a few times a second; it throws to
// interrupt.
class Interruptible {
 public:
  explicit Interruptible(void (*poll)());
  ~Interruptible();
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;

 private:
  void (*previous_)();
};

int num_threads();
void set_num_threads(int count);

}  // namespace gramian
