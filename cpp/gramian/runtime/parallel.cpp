#include "gramian/runtime/parallel.hpp"

#include <algorithm>
#include <chrono>
#include <exception>
#include <memory>
#include <utility>

#include "gramian/runtime/float_mode.hpp"
#include "gramian/runtime/pool.hpp"

namespace gramian {
namespace {

using Clock = std::chrono::steady_clock;
using std::ptrdiff_t;

constexpr double kFlopsPerThread = 6e5;  // less than this is over before a worker has joined in
constexpr auto kPollEvery = std::chrono::milliseconds(50);
// Waking a thread takes tens of microseconds, so a wait that may be shorter is spent spinning.
constexpr auto kSpinFor = std::chrono::microseconds(70);

struct Cancelled : std::exception {};

struct Job final : pool::Work {
  Job(ptrdiff_t total, FunctionRef<void(ptrdiff_t)> body) : count(total), task(body) {}

  const ptrdiff_t count;
  const FunctionRef<void(ptrdiff_t)> task;
  const unsigned float_mode = FloatMode::current();
  std::atomic<ptrdiff_t> next{0};
  Progress finished;
  std::atomic<bool> failed{false};
  std::exception_ptr error;

  void join() noexcept override;

  template <class F>
  void guard(const F& action) {
    try {
      if (!failed.load()) action();
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }
};

struct ThreadState {
  const Job* job = nullptr;
  void (*poll)() = nullptr;
  Clock::time_point next_poll;
};

thread_local ThreadState state;

std::atomic<int> thread_count{1};

// A worker that arrives after the last task was claimed touches nothing but the job itself.
void Job::join() noexcept {
  const FloatMode mode(float_mode);
  state.job = this;
  for (ptrdiff_t i = next++; i < count; i = next++) {
    guard([&] {
      checkpoint();
      task(i);
    });
    finished.advance();
  }
  state.job = nullptr;
}

}  // namespace

void parallel_for(ptrdiff_t count, double flops, FunctionRef<void(ptrdiff_t)> task) {
  const int threads = thread_count.load();
  const double useful = std::min(flops / kFlopsPerThread, static_cast<double>(count));
  if (useful < 2 || threads < 2 || state.job != nullptr) {
    for (ptrdiff_t i = 0; i < count; ++i) {
      if (flops > kFlopsPerThread) checkpoint();
      task(i);
    }
    return;
  }
  const auto job = std::make_shared<Job>(count, task);
  pool::offer(job, static_cast<int>(std::min<double>(threads, useful)) - 1);
  job->join();
  pool::withdraw(*job);
  job->guard([&] { job->finished.wait_for(count); });
  if (job->failed.load()) {
    // Tasks refer to the caller's stack, so they must end first.
    const Interruptible uninterruptible(nullptr);
    job->finished.wait_for(count);
  }
  // The exception may hold Python objects, so no worker may be left with the last reference.
  if (job->error) std::rethrow_exception(std::exchange(job->error, nullptr));
}

void parallel_ranges(ptrdiff_t total, ptrdiff_t grain, double flops,
                     FunctionRef<void(ptrdiff_t, ptrdiff_t)> task) {
  parallel_for((total + grain - 1) / grain, flops,
               [&](ptrdiff_t i) { task(i * grain, std::min(grain, total - i * grain)); });
}

void checkpoint() {
  ThreadState& own = state;
  if (own.job != nullptr && own.job->failed.load()) throw Cancelled();
  if (own.poll == nullptr) return;
  const auto now = Clock::now();
  if (own.next_poll == Clock::time_point()) own.next_poll = now + kPollEvery;
  if (now < own.next_poll) return;
  own.next_poll = now + kPollEvery;
  own.poll();
}

void Progress::advance() { add(1); }

void Progress::abandon() { add(kAbandoned); }

void Progress::add(ptrdiff_t steps) {
  steps_ += steps;
  if (sleepers_.load() == 0) return;
  const std::lock_guard<std::mutex> lock(mutex_);
  changed_.notify_all();
}

void Progress::block_until(ptrdiff_t steps) {
  const auto reached = [&] { return steps_.load() >= steps; };
  const auto spin_until = Clock::now() + kSpinFor;
  while (!reached()) {
    if (Clock::now() < spin_until) continue;
    checkpoint();
    std::unique_lock<std::mutex> lock(mutex_);
    ++sleepers_;
    changed_.wait_for(lock, kPollEvery, reached);
    --sleepers_;
  }
}

Interruptible::Interruptible(void (*poll)()) : previous_(std::exchange(state.poll, poll)) {
  state.next_poll = {};
}

Interruptible::~Interruptible() { state.poll = previous_; }

int num_threads() { return thread_count.load(); }

void set_num_threads(int count) { thread_count.store(count); }

}  // namespace gramian
