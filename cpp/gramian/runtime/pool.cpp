// Eigen's ThreadPool is not used: its constructor crashes if the system refuses it a thread.
#include "gramian/runtime/pool.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <future>
#include <mutex>
#include <new>
#include <thread>
#include <tuple>
#include <vector>

#ifndef _WIN32
#include <pthread.h>
#endif
#ifdef __linux__
#include <sys/mman.h>
#endif

namespace gramian::pool {
namespace {

using Clock = std::chrono::steady_clock;

// Waking a thread takes tens of microseconds, so an idle worker first spins for this long.
constexpr auto kIdleSpin = std::chrono::microseconds(200);
// A spin that lasts this long was preempted, by a thread that may want the core for a while.
constexpr auto kPreemptedSpin = std::chrono::microseconds(600);
constexpr auto kBackOffFor = std::chrono::milliseconds(100);
constexpr auto kRetryRefusedAfter = std::chrono::seconds(1);

// Whether `workers` threads would leave as much address space (ulimit -v) as they take.
bool leaves_address_space([[maybe_unused]] int workers) {
#ifdef __linux__
  constexpr std::size_t kPerWorker = std::size_t{8 + 64} << 20;  // glibc's stack and malloc arena
  const std::size_t bytes = kPerWorker * (workers + 1);
  void* probe = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (probe == MAP_FAILED) return false;
  munmap(probe, bytes);
#endif
  return true;
}

class Pool {
 public:
  void offer(const std::shared_ptr<Work>& work, int workers) {
    std::unique_lock<std::mutex> lock(mutex_);
    if (size_ < workers) grow(workers);
    workers = std::min(workers, size_);
    if (workers == 0) return;
    offers_.push_back({work, workers});
    lock.unlock();
    ++offers_made_;
    for (int i = 0; i < workers; ++i) offered_.notify_one();
  }

  void withdraw(const Work& work) {
    const std::lock_guard<std::mutex> lock(mutex_);
    const auto found = std::find_if(offers_.begin(), offers_.end(),
                                    [&](const Offer& each) { return each.work.get() == &work; });
    if (found != offers_.end()) offers_.erase(found);
  }

 private:
  struct Offer {
    std::shared_ptr<Work> work;
    int vacancies;
  };

  void grow(int size) {
    if (Clock::now() < next_attempt_) return;
    while (size_ < size && leaves_address_space(size_ + 1) && start_worker()) ++size_;
    if (size_ < size) next_attempt_ = Clock::now() + kRetryRefusedAfter;
  }

  bool start_worker() {
    try {
      std::promise<void> started;
      const std::future<void> running = started.get_future();
      std::thread([this, started = std::move(started)]() mutable {
        // A thread's arena and its exception state are allocated on first use. That must be now:
        // the arena counts in the next probe, and the other aborts the process if memory is out.
        ::operator delete(::operator new(1, std::nothrow));
        std::ignore = std::current_exception();
        started.set_value();
        serve();
      }).detach();
      running.wait();
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  [[noreturn]] void serve() {
    Clock::time_point back_off_until;
    for (;;) {
      unsigned seen = 0;
      take(seen)->join();
      // On a contended core it is better to sleep: a thread that yields may wait a whole time
      // slice, whereas one that is woken goes first.
      const auto start = Clock::now();
      if (start < back_off_until) continue;
      auto now = start;
      for (; offers_made_.load() == seen && now < start + kIdleSpin; now = Clock::now()) {
        std::this_thread::yield();
      }
      if (now > start + kPreemptedSpin) back_off_until = now + kBackOffFor;
    }
  }

  // Waits for the oldest offer. `seen` becomes the number of offers made by then.
  std::shared_ptr<Work> take(unsigned& seen) {
    std::unique_lock<std::mutex> lock(mutex_);
    offered_.wait(lock, [&] { return !offers_.empty(); });
    std::shared_ptr<Work> work = offers_.front().work;
    if (--offers_.front().vacancies == 0) offers_.erase(offers_.begin());
    seen = offers_made_.load();
    return work;
  }

  std::mutex mutex_;
  std::condition_variable offered_;
  std::vector<Offer> offers_;
  std::atomic<unsigned> offers_made_{0};
  int size_ = 0;
  Clock::time_point next_attempt_;
};

// Never destroyed: its threads sleep through the end of the process. They do not survive a fork,
// so a child starts a pool of its own.
Pool* first_pool();
Pool* instance = first_pool();

Pool* first_pool() {
#ifndef _WIN32
  pthread_atfork(nullptr, nullptr, [] { instance = new Pool; });
#endif
  return new Pool;
}

}  // namespace

void offer(const std::shared_ptr<Work>& work, int workers) { instance->offer(work, workers); }

void withdraw(const Work& work) { instance->withdraw(work); }

}  // namespace gramian::pool
