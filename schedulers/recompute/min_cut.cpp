#include "schedulers/recompute/min_cut.h"

#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/boykov_kolmogorov_max_flow.hpp>

namespace kerf::recompute {
namespace {

using Traits = boost::adjacency_list_traits<boost::vecS, boost::vecS, boost::bidirectionalS>;

struct Arc {
  Capacity capacity = 0;
  Capacity residual = 0;
  Traits::edge_descriptor reverse;
};

using Network = boost::adjacency_list<boost::vecS, boost::vecS, boost::bidirectionalS, boost::no_property, Arc>;

}  // namespace

std::vector<bool> sink_side(int vertices, const std::vector<Edge>& edges, int source, int sink) {
  Capacity unlimited = 1;
  for (const Edge& edge : edges) unlimited += edge.capacity.value_or(0);

  // The flow runs backward, because the algorithm colours just those vertices that its source can still reach.
  Network network(vertices);
  for (const Edge& edge : edges) {
    const auto arc = boost::add_edge(edge.to, edge.from, {edge.capacity.value_or(unlimited)}, network).first;
    network[arc].reverse = boost::add_edge(edge.from, edge.to, {.reverse = arc}, network).first;
  }
  std::vector<boost::default_color_type> colours(vertices);
  boost::boykov_kolmogorov_max_flow(network, get(&Arc::capacity, network), get(&Arc::residual, network),
                                    get(&Arc::reverse, network), colours.data(), get(boost::vertex_index, network),
                                    sink, source);
  std::vector<bool> side(vertices);
  for (int vertex = 0; vertex < vertices; ++vertex) side[vertex] = colours[vertex] == boost::black_color;
  return side;
}

}  // namespace kerf::recompute
