// The worker threads behind parallel_for.
#pragma once

#include <memory>

namespace gramian::pool {

// Work that any number of threads may join, at any time, or none.
struct Work {
  virtual ~Work() = default;
  virtual void join() noexcept = 0;
};

// Lets up to `workers` threads join the work. They are started when first needed; if the system
// refuses some, those obtained serve alone.
void offer(const std::shared_ptr<Work>& work, int workers);

// Lets no further thread join it.
void withdraw(const Work& work);

}  // namespace gramian::pool
