// Failures that have a Python exception of their own.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

namespace gramian {

struct NotPositiveDefinite : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Parts>
std::string message(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

}  // namespace gramian
