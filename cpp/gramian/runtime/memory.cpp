#include "gramian/runtime/memory.hpp"

#include <atomic>
#include <cstdint>
#include <vector>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace gramian {
namespace {

constexpr Index kHugePagesFrom = Index{1} << 19;  // doubles
#ifdef __SANITIZE_ADDRESS__
constexpr Index kLargestKept = 0;  // a reused buffer would hide an overrun
#else
constexpr Index kLargestKept = Index{1} << 21;  // doubles in a block that is held on to
#endif

double* align(double* address, std::uintptr_t bytes) {
  const auto past = reinterpret_cast<std::uintptr_t>(address) % bytes;
  const std::uintptr_t skipped = (bytes - past) % bytes / sizeof(double);
  return address + skipped;
}

// Shelf s holds spare blocks of kSmallestKept << s doubles. Smaller ones malloc keeps by itself.
constexpr Index kSmallestKept = Index{1} << 14;
constexpr int kShelves = 8, kNoShelf = -1;
static_assert(kLargestKept < kSmallestKept << kShelves);
std::atomic<double*> shelves[kShelves][2];

int shelf_for(Index count) {
  if (2 * count <= kSmallestKept || count > kLargestKept) return kNoShelf;
  int shelf = 0;
  while (kSmallestKept << shelf < count) ++shelf;
  return shelf;
}

double* obtain(Index count, int shelf) {
  if (shelf == kNoShelf) return new double[count + 8];
  for (auto& place : shelves[shelf]) {
    if (double* spare = place.exchange(nullptr)) return spare;
  }
  return new double[(kSmallestKept << shelf) + 8];
}

struct ScratchStack {
  std::vector<Buffer> levels;
  std::size_t depth = 0;
};

thread_local ScratchStack stack;

}  // namespace

void Buffer::Release::operator()(double* block) const {
  if (shelf != kNoShelf) {
    for (auto& place : shelves[shelf]) block = block != nullptr ? place.exchange(block) : nullptr;
  }
  delete[] block;
}

Buffer::Buffer(Index count) : size_(count) {
  const int shelf = shelf_for(count);
  storage_ = {obtain(count, shelf), Release{shelf}};
  data_ = align(storage_.get(), 64);
#ifdef MADV_HUGEPAGE
  if (count >= kHugePagesFrom) {
    double* page = align(data_, 4096);
    madvise(page, (data_ + count - page) * sizeof(double), MADV_HUGEPAGE);
  }
#endif
}

Scratch::Scratch(Index count) {
  ScratchStack& own = stack;
  if (own.depth == own.levels.size()) own.levels.emplace_back();
  Buffer& level = own.levels[own.depth];
  if (level.size() < count) {
    level = Buffer();
    level = Buffer(count);
  }
  data_ = level.data();
  ++own.depth;
}

Scratch::~Scratch() {
  ScratchStack& own = stack;
  Buffer& level = own.levels[--own.depth];
  if (level.size() > kLargestKept) level = Buffer();
}

}  // namespace gramian
