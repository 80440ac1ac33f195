"""A trained model of graphs."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self

from margent._data.checks import check_choice, warn
from margent._data.contents import Contents, merged, require
from margent._features.columns import Columns, restore_columns
from margent._features.graphs import GraphBatch, as_graphs, read_edges
from margent._inference.field import Field
from margent._models.base import restore_betas
from margent._models.nodes import NodeModel, Request
from margent._models.scorer import Scorer
from margent._native.types import Ints
from margent._structures.graph_plan import INFERENCES, plan_graphs


@dataclasses.dataclass(frozen=True, eq=False)
class GraphModel(NodeModel):
    """A pairwise model whose edge potentials are linear in the edges' features."""

    edge_columns: Columns
    inference: str
    exact: bool  # Whether all inference in training was.

    shares_parts = True

    def parts(self, X: Any) -> Iterator[GraphBatch]:
        graphs, first = as_graphs(X), 0
        for nodes in self.scorer.encoder.batches(graph.nodes for graph in graphs):
            chunk = graphs[first : first + nodes.n_examples]
            yield read_edges(chunk, nodes, self.edge_columns, first)
            first += len(chunk)

    def potentials(self, part: GraphBatch, request: Request) -> Field:
        shape = (part.offsets, part.edge_offsets, part.edges, self.scorer.n_states)
        plan = plan_graphs(*shape, self.inference, first_sample=request.first)
        if self.exact and not plan.exact:
            warn(
                "the model was trained with exact inference, but some of these graphs are too "
                "wide for it, so their results are approximate",
            )
        nodes = self.scorer.scores(part.nodes, request.first)
        tables = self.scorer.edge_scores(part.edge_features)
        return Field(plan, nodes, tables, request.n_threads).restricted(request.allowed)

    def decode(self, potentials: Field) -> Ints:
        return potentials.labels(self.beta)

    def store(self) -> Contents:
        header = {
            "edge_columns": self.edge_columns,
            "inference": self.inference,
            "exact": self.exact,
        }
        return merged(super().store(), header)

    @classmethod
    def restore(cls, contents: Contents) -> Self:
        scorer, header = Scorer.restore(contents, chain=False), contents.header
        columns = restore_columns(header["edge_columns"])
        require(
            scorer.weights.edges.n_rows == columns.width + 1 and columns.sparse,
            "the edge weights do not match the edge features",
        )
        require(scorer.states_per_label == 1, "stray states")
        inference = check_choice("inference", header["inference"], INFERENCES)
        return cls(*restore_betas(contents), scorer, columns, inference, bool(header["exact"]))
