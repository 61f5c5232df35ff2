#include "gramian/runtime/memory.hpp"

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
constexpr Index kLargestKept = Index{1} << 21;  // doubles that a scratch level holds on to
#endif

double* align(double* address, std::uintptr_t bytes) {
  const auto past = reinterpret_cast<std::uintptr_t>(address) % bytes;
  const std::uintptr_t skipped = (bytes - past) % bytes / sizeof(double);
  return address + skipped;
}

struct ScratchStack {
  std::vector<Buffer> levels;
  std::size_t depth = 0;
};

thread_local ScratchStack stack;

}  // namespace

Buffer::Buffer(Index count) : storage_(new double[count + 8]), size_(count) {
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
