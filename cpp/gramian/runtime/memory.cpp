#include "gramian/runtime/memory.hpp"

#include <atomic>
#include <cstdint>
#include <vector>

#ifdef __linux__
#include <sys/mman.h>
#endif
#ifdef __MINGW32__
#include <cxxabi.h>

extern "C" void* __dso_handle;
#endif

namespace gramian {
namespace {

[[maybe_unused]] constexpr Index kHugePagesFrom = Index{1} << 19;  // doubles
#ifdef __SANITIZE_ADDRESS__
constexpr Index kLargestCached = 0;  // a reused buffer would hide an overrun
#else
constexpr Index kLargestCached = Index{1} << 21;  // doubles in a block that is kept for reuse
#endif

double* align(double* address, std::uintptr_t bytes) {
  const auto past = reinterpret_cast<std::uintptr_t>(address) % bytes;
  const std::uintptr_t skipped = (bytes - past) % bytes / sizeof(double);
  return address + skipped;
}

// The free list of size class s holds spare blocks of kSmallestCached << s doubles. Smaller ones
// malloc keeps by itself.
constexpr Index kSmallestCached = Index{1} << 14;
constexpr int kSizeClasses = 8, kUncached = -1;
static_assert(kLargestCached < kSmallestCached << kSizeClasses);
std::atomic<double*> free_lists[kSizeClasses][2];

int size_class_of(Index count) {
  if (2 * count <= kSmallestCached || count > kLargestCached) return kUncached;
  int size_class = 0;
  while (kSmallestCached << size_class < count) ++size_class;
  return size_class;
}

double* obtain(Index count, int size_class) {
  if (size_class == kUncached) return new double[count + 8];
  for (auto& slot : free_lists[size_class]) {
    if (double* spare = slot.exchange(nullptr)) return spare;
  }
  return new double[(kSmallestCached << size_class) + 8];
}

struct ScratchStack {
  std::vector<Buffer> levels;
  std::size_t depth = 0;
};

// The calling thread's stack, which is freed when the thread ends.
ScratchStack& scratch_stack() {
#ifdef __MINGW32__  // which frees the storage of a thread_local before it calls the destructor
  thread_local ScratchStack* stack = nullptr;
  if (stack == nullptr) {
    stack = new ScratchStack;
    const auto destroy = [](void* ended) { delete static_cast<ScratchStack*>(ended); };
    abi::__cxa_thread_atexit(destroy, stack, &__dso_handle);
  }
  return *stack;
#else
  thread_local ScratchStack stack;
  return stack;
#endif
}

}  // namespace

void Buffer::Release::operator()(double* block) const {
  if (size_class != kUncached) {
    for (auto& slot : free_lists[size_class])
      block = block != nullptr ? slot.exchange(block) : nullptr;
  }
  delete[] block;
}

Buffer::Buffer(Index count) : size_(count) {
  const int size_class = size_class_of(count);
  storage_ = {obtain(count, size_class), Release{size_class}};
  data_ = align(storage_.get(), 64);
#ifdef MADV_HUGEPAGE
  if (count >= kHugePagesFrom) {
    double* page = align(data_, 4096);
    madvise(page, (data_ + count - page) * sizeof(double), MADV_HUGEPAGE);
  }
#endif
}

Scratch::Scratch(Index count) {
  ScratchStack& stack = scratch_stack();
  if (stack.depth == stack.levels.size()) stack.levels.emplace_back();
  Buffer& level = stack.levels[stack.depth];
  if (level.size() < count) {
    level = Buffer();
    level = Buffer(count);
  }
  data_ = level.data();
  ++stack.depth;
}

Scratch::~Scratch() {
  ScratchStack& stack = scratch_stack();
  Buffer& level = stack.levels[--stack.depth];
  if (level.size() > kLargestCached) level = Buffer();
}

}  // namespace gramian
