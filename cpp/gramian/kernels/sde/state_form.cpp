#include "gramian/kernels/sde/state_form.hpp"

#include <utility>

#include "gramian/kernels/formulas/seasonal.hpp"
#include "gramian/runtime/lanes.hpp"

namespace gramian {
namespace {

using Block = StateForm::Block;
using Blocks = std::vector<Block>;  // empty for a kernel without a form

constexpr std::size_t kMaxFactors = 64;  // in one block, amplitudes included

Index state_size(const Blocks& blocks) {
  Index size = 0;
  for (const Block& block : blocks) size += block.size;
  return size;
}

template <class T>
void append(std::vector<T>& to, const std::vector<T>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

Blocks kronecker_products(const Blocks& left, const Blocks& right) {
  Blocks products;
  if (state_size(left) * state_size(right) > StateForm::kLargestState) return {};
  for (const Block& first : left) {
    for (const Block& second : right) {
      Block& block = products.emplace_back(first);
      append(block.leaves, second.leaves);
      append(block.amplitudes, second.amplitudes);
      block.variance *= second.variance;
      block.size *= second.size;
      if (block.leaves.size() + block.amplitudes.size() > kMaxFactors) return {};
    }
  }
  return products;
}

// The season's period is parameter number `first`, and its decay is the next.
Blocks harmonic_blocks(const Season& season, Index first) {
  Blocks blocks;
  for (const auto& [order, share, by_decay] : season.harmonics) {
    const std::shared_ptr<const LeafForm> form =
        make_harmonic_form(season.period / static_cast<double>(order), season.clock);
    blocks.push_back({{{form, first, 1}}, {{first + 1, by_decay}}, share, form->size()});
  }
  return state_size(blocks) > StateForm::kLargestState ? Blocks() : blocks;
}

struct Reader {
  const Kernel& kernel;
  std::size_t term = 0;
  Index parameter = 0, column = -1;

  Blocks read() {
    const bool outermost = term == 0;
    const Term& own = kernel.structure().at(term++);
    if (own.children == 0) return leaf(own);
    if (!own.columns.empty()) return {};  // an input map, whose child has other columns
    Blocks all = read();
    for (Index child = 1; child < own.children && !all.empty(); ++child) {
      Blocks next = read();
      if (next.empty()) return {};
      if (own.kind == "product") {
        all = kronecker_products(all, next);
        continue;
      }
      for (Block& block : next) block.summand = outermost ? child : 0;
      append(all, next);
      if (state_size(all) > StateForm::kLargestState) return {};
    }
    if (own.kind != "power") return all;
    const Blocks base = all;
    const auto exponent = static_cast<Index>(own.constants.at(0));
    for (Index k = 1; k < exponent && !all.empty(); ++k) all = kronecker_products(all, base);
    return all;
  }

  Blocks leaf(const Term& own) {
    const Index first = std::exchange(parameter, parameter + own.parameters);
    const double* values = kernel.parameters().data() + first;
    if (own.kind == "constant") return {Block{{}, {{first}}, values[0]}};
    if (own.columns.size() != 1 || (column >= 0 && column != own.columns[0])) return {};
    column = own.columns[0];
    if (own.kind == "seasonal") return harmonic_blocks(Season(own, values), first);
    const std::shared_ptr<const LeafForm> form = make_leaf_form(own, values);
    if (!form) return {};
    return {Block{{{form, first, own.parameters}}, {}, 1, form->size()}};
  }
};

// Replaces each entry (i, j) of the leading `size` rows and columns by a square of `inner` rows,
// whose entry (u, v) is combine(old entry, t, i == j, u, v). Going backwards, it needs no copy.
template <class Combine>
void kronecker_in_place(Squares x, Index count, Index size, Index inner, const Combine& combine) {
  for (Index t = 0; t < count; ++t) {
    for (Index i = size - 1; i >= 0; --i) {
      for (Index j = size - 1; j >= 0; --j) {
        const Vec old = x(t, i, j);
        for (Index u = 0; u < inner; ++u) {
          for (Index v = 0; v < inner; ++v) {
            x(t, i * inner + u, j * inner + v) = combine(old, t, i == j, u, v);
          }
        }
      }
    }
  }
}

// A block's A and Q, or with a `varied` leaf the derivative of A by its parameter `which`.
void evaluate(const Block& block, Gaps gaps, Squares a, Squares q,
              const StateForm::Leaf* varied = nullptr, Index which = 0) {
  const auto write = [&](const StateForm::Leaf& leaf, Squares own_a, Squares own_q) {
    &leaf == varied ? leaf.form->derivatives(gaps, which, own_a)
                    : leaf.form->transitions(gaps, own_a, own_q);
  };
  if (block.leaves.empty()) {
    for (Index t = 0; t < gaps.count; ++t) {
      a(t, 0, 0) = 1.0;
      if (q.data != nullptr) q(t, 0, 0) = 0.0;
    }
    return;
  }
  write(block.leaves[0], a, q);
  Index size = block.leaves[0].form->size();
  for (std::size_t k = 1; k < block.leaves.size(); ++k) {
    const Index inner = block.leaves[k].form->size();
    const Vecs first(gaps.count * inner * inner), second(gaps.count * inner * inner);
    const Squares a2{first.data(), inner}, q2{q.data != nullptr ? second.data() : nullptr, inner};
    write(block.leaves[k], a2, q2);
    kronecker_in_place(a, gaps.count, size, inner,
                       [&](Vec old, Index t, bool, Index u, Index v) { return old * a2(t, u, v); });
    // I - (I - Q1) x (I - Q2), as Q1 x I + (I - Q1) x Q2, in which nothing cancels.
    if (q.data != nullptr) {
      kronecker_in_place(
          q, gaps.count, size, inner, [&](Vec old, Index t, bool diagonal, Index u, Index v) {
            return fma(Vec(diagonal ? 1.0 : 0.0) - old, q2(t, u, v), u == v ? old : Vec(0.0));
          });
    }
    size *= inner;
  }
}

}  // namespace

std::optional<StateForm> StateForm::of(const Kernel& kernel) {
  Reader reader{kernel};
  StateForm form;
  form.blocks_ = reader.read();
  if (form.blocks_.empty()) return {};
  Index first = 0;
  for (Block& block : form.blocks_) {
    block.first = std::exchange(first, first + block.size);
    form.tiles_.push_back({block.first, block.size, form.tiles_.empty() ? 0 : form.entries()});
  }
  if (first <= kLargestDense) form.tiles_ = {{0, first, 0}};
  form.column_ = std::max<Index>(reader.column, 0);
  form.parameter_count_ = kernel.parameter_count();
  return form;
}

Squares StateForm::part(Vec* matrices, std::size_t block) const {
  if (matrices == nullptr) return {};
  const StoredBlock& tile = tiles_[std::min(block, tiles_.size() - 1)];
  const Index corner = (blocks_[block].first - tile.first) * (tile.size + 1);
  return {matrices + tile.offset + corner, tile.size, entries()};
}

double StateForm::variance() const {
  double total = 0;
  for (const Block& block : blocks_) total += block.variance;
  return total;
}

void StateForm::drift(const double* h, double* smooth, double* rough) const {
  std::fill_n(smooth, size(), 0.0);
  std::fill_n(rough, size(), 0.0);
  for (const Block& block : blocks_) {
    Index stride = block.size;
    for (const Leaf& leaf : block.leaves) {
      const Index own = leaf.form->size();
      const double drift = h[block.first] * leaf.form->drift();
      stride /= own;
      smooth[block.first + (own > 1 ? stride : 0)] += drift;
      if (own == 1) rough[block.first] -= 2 * drift;
    }
  }
}

void StateForm::transitions(Gaps gaps, Vec* a, Vec* q) const {
  for (Vec* matrices : {a, q}) {
    if (matrices == nullptr || blocks_.size() == tiles_.size()) continue;
    std::fill_n(doubles(matrices), gaps.count * entries() * kWidth, 0.0);
  }
  for (std::size_t b = 0; b < blocks_.size(); ++b)
    evaluate(blocks_[b], gaps, part(a, b), part(q, b));
}

void StateForm::pull_back(Gaps gaps, Vec* weights, double* gradient) const {
  for (std::size_t b = 0; b < blocks_.size(); ++b) {
    const Block& block = blocks_[b];
    const Vecs storage(gaps.count * block.size * block.size);
    const Squares derivatives{storage.data(), block.size}, own = part(weights, b);
    for (const Leaf& leaf : block.leaves) {
      for (Index which = 0; which < leaf.parameters; ++which) {
        evaluate(block, gaps, derivatives, {}, &leaf, which);
        Vec total = 0.0;
        for (Index t = 0; t < gaps.count; ++t) {
          Vec sum = 0.0;
          for (Index i = 0; i < block.size; ++i) {
            for (Index j = 0; j < block.size; ++j)
              sum = fma(own(t, i, j), derivatives(t, i, j), sum);
          }
          total = total + sum;
        }
        gradient[leaf.first + which] += total.sum();
      }
    }
  }
}

}  // namespace gramian
