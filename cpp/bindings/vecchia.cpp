#include "gramian/solvers/vecchia/vecchia.hpp"

#include "bindings/support.hpp"
#include "gramian/solvers/vecchia/neighbors.hpp"

namespace gramian::bindings {
namespace vecchia_calls {

using Indices = py::array_t<Index, py::array::c_style | py::array::forcecast>;
using LocalIndices = py::array_t<std::int32_t, py::array::c_style>;

vecchia::SetBlock block_of(const Points& x, const Array& noise /* (r,) */,
                           const LocalIndices& sets /* (k, neighbours + 1) */,
                           const Array& values /* (r, c) */) {
  require(noise.size() == x.size() && view(values).rows == x.size());
  require(sets.ndim() == 2 && sets.shape(1) > 0);
  return {x, noise.data(), {sets.data(), sets.shape(0), sets.shape(1)}};
}

// Returns the jitter, the log determinant, and the whitened values (k, c).
py::tuple whiten(const Points& x, const Array& noise, const LocalIndices& sets, const Array& values,
                 double floor) {
  const vecchia::SetBlock block = block_of(x, noise, sets, values);
  const ConstMatrix given = view(values);
  const Result out(block.sets.rows, given.cols);
  const auto found = compute([&] { return vecchia::whiten(block, given, floor, out.matrix); });
  return py::make_tuple(found.jitter, found.logdet, out.array);
}

// Returns the gradient, and if asked each set's share of that by its members' noise (k, size).
py::tuple gradient(const Points& x, const Array& noise, const LocalIndices& sets,
                   const Array& values, double weight, double jitter, bool by_each_noise) {
  const vecchia::SetBlock block = block_of(x, noise, sets, values);
  const ConstMatrix given = view(values);
  const Result out(x.kernel().parameter_count() + 1);
  const Result by_noise(by_each_noise ? block.sets.rows : 0, block.sets.cols);
  compute([&] { vecchia::gradient(block, given, weight, jitter, out.data(), by_noise.matrix); });
  return py::make_tuple(out.array, by_noise.array);
}

Array information(const Points& x, const Array& noise, const LocalIndices& sets,
                  const Array& residual /* (r, 1) */, double jitter) {
  const vecchia::SetBlock block = block_of(x, noise, sets, residual);
  const ConstMatrix given = view(residual);
  require(given.cols == 1);
  const Index count = x.kernel().parameter_count() + 1;
  const Result out(count, count);
  compute([&] { vecchia::information(block, given, jitter, out.matrix); });
  return out.array;
}

// Returns the means (k, c), the variances (k,), and if asked the weights (k, neighbours).
py::tuple krige(const Points& x, const Array& noise, const LocalIndices& sets, const Array& values,
                double floor, const Points* part, bool with_weights) {
  vecchia::SetBlock block = block_of(x, noise, sets, values);
  require(part == nullptr || part->size() == x.size());
  block.part = part;
  const ConstMatrix given = view(values);
  const Index k = block.sets.rows;
  const Result means(k, given.cols), variances(k);
  const Result weights(with_weights ? k : 0, block.sets.cols - 1);
  compute(
      [&] { vecchia::krige(block, given, floor, means.matrix, variances.data(), weights.matrix); });
  return py::make_tuple(means.array, variances.array, weights.array);
}

// Returns (k, (c + 1) d).
Array input_gradients(const Points& x, const Array& noise, const LocalIndices& sets,
                      const Array& values, double floor) {
  const vecchia::SetBlock block = block_of(x, noise, sets, values);
  const ConstMatrix given = view(values);
  const Result out(block.sets.rows, (given.cols + 1) * x.kernel().dimension());
  compute([&] { vecchia::input_gradients(block, given, floor, out.matrix); });
  return out.array;
}

using Combinations = std::tuple<const Points*, LocalIndices /* (k, size) */, Array /* (k, size) */>;

vecchia::Combinations combinations_of(const Combinations& given) {
  const auto& [points, sets, weights] = given;
  const ConstMatrix own = view(weights);
  require(points != nullptr && sets.size() == weights.size());
  return {*points, {sets.data(), own.rows, own.cols}, own};
}

Array covariance(const Combinations& first, const Combinations& second,
                 const Indices& same_point /* (r,) */, const Array& noise /* (r,) */) {
  const vecchia::Combinations a = combinations_of(first), b = combinations_of(second);
  require(same_point.size() == b.points.size() && noise.size() == b.points.size());
  const Index* shared = same_point.data();
  const double* variances = noise.data();
  const Result out(a.sets.rows, b.sets.rows);
  compute([&] { vecchia::covariance(a, b, shared, variances, out.matrix); });
  return out.array;
}

Array propagate(const Indices& order /* (m,) */, const Indices& neighbors /* (m, k) */,
                const Array& weights /* (m, k) */, const Array& innovations /* (m, count) */) {
  const ConstMatrix given = view(weights), start = view(innovations);
  require(order.size() == start.rows && given.rows == start.rows &&
          neighbors.size() == weights.size());
  const Index *sequence = order.data(), *earlier = neighbors.data();
  const Result out(start.rows, start.cols);
  compute([&] {
    copy(start, out.matrix);
    vecchia::propagate(sequence, {earlier, given.rows, given.cols}, given, out.matrix);
  });
  return out.array;
}

Indices nearest(const NeighborTree& tree, const Array& q /* (m, d) */, Index count,
                const std::optional<Indices>& limits /* (m,) */) {
  const ConstMatrix queries = view(q);
  require(queries.cols == tree.dimension() && count <= tree.size());
  require(!limits || limits->size() == queries.rows);
  Indices out({queries.rows, count});
  const Strided<Index> found(out.mutable_data(), queries.rows, count);
  const Index* bounds = limits ? limits->data() : nullptr;
  compute([&] { tree.nearest(queries, bounds, found); });
  return out;
}

// Returns the points that are mentioned (r,), and the sets in their numbers.
py::tuple renumbered(const Indices& sets /* (k, size) */) {
  require(sets.ndim() == 2);
  LocalIndices local({sets.shape(0), sets.shape(1)});
  const Index *given = sets.data(), count = sets.size();
  std::int32_t* out = local.mutable_data();
  const std::vector<Index> members = compute([&] { return renumber(given, count, out); });
  return py::make_tuple(Indices(static_cast<Index>(members.size()), members.data()), local);
}

}  // namespace vecchia_calls

void bind_vecchia(py::module_& module) {
  using namespace vecchia_calls;
  py::class_<NeighborTree>(module, "NeighborTree", py::module_local())
      .def(py::init([](const Array& x /* (n, d) */, Index first) {
        const ConstMatrix points = view(x);
        return compute([&] { return NeighborTree(points, first); });
      }))
      .def("may_stop_early", &NeighborTree::may_stop_early)
      .def("by_leaf", [](const NeighborTree& tree) { return Indices(tree.size(), tree.by_leaf()); })
      .def("places",
           [](const NeighborTree& tree) {
             Indices out(tree.size());
             tree.places(out.mutable_data());
             return out;
           })
      .def("nearest", nearest);
  module.def("renumber", renumbered);
  module.def("vecchia_whiten", whiten);
  module.def("vecchia_gradient", gradient);
  module.def("vecchia_information", information);
  module.def("vecchia_krige", krige);
  module.def("vecchia_input_gradients", input_gradients);
  module.def("vecchia_covariance", covariance);
  module.def("vecchia_propagate", propagate);
}

}  // namespace gramian::bindings
