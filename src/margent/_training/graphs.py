"""Training a model of graphs."""

from typing import NamedTuple

import numpy as np

from margent._data.checks import check_sample_weight, require_training_data
from margent._data.labels import pack_labels
from margent._data.marks import without_marks
from margent._data.sparse_rows import SparseRows
from margent._features.encoding import Encoder
from margent._features.graphs import GraphBatch, as_graphs, edge_columns, read_edges
from margent._models.graph import GraphModel
from margent._models.scorer import Scorer
from margent._objective.edges import graph_edge_group
from margent._objective.layout import Group, check_state_count
from margent._structures.graph_plan import plan_graphs
from margent._training.centring import Centring
from margent._training.labelling import LabelOptions
from margent._training.nodes import Labelled, NodeSet
from margent._training.options import Options
from margent._training.report import Report
from margent._training.sequences import Inputs


class GraphOptions(NamedTuple):
    """The options that only a model of graphs has."""

    directed: bool
    inference: str
    intercepts: bool
    labelling: LabelOptions


def train_graphs(
    inputs: Inputs, config: GraphOptions, options: Options, previous: Scorer | None
) -> tuple[GraphModel, Report]:
    graphs, encoder = as_graphs(inputs.X), Encoder()
    columns = edge_columns(graphs)
    batch = read_edges(graphs, encoder.fit(graph.nodes for graph in graphs), columns)
    labels = without_marks(pack_labels(inputs.y, samples=batch.offsets), config.labelling.classes)
    classes = config.labelling.choose(labels.classes(), None in labels.entries)
    check_state_count(len(classes))
    targets, k = labels.targets(classes), len(classes)
    weights = check_sample_weight(inputs.sample_weight, len(graphs))
    require_training_data(weights[targets.any_known(batch.offsets)])
    weights *= config.labelling.informative(targets, batch.offsets)
    if config.inference == "exact" and not weights.all():  # While samples have the user's numbers.
        plan_graphs(batch.offsets, batch.edge_offsets, batch.edges, k, config.inference)
    batch, nodes = batch.take(np.flatnonzero(weights))
    targets, weights = targets._replace(ids=targets.ids[nodes]), weights[weights > 0]
    prior = config.labelling.prior(classes, targets, weights.repeat(np.diff(batch.offsets)))

    shape = (batch.offsets, batch.edge_offsets, batch.edges, k)
    structure = plan_graphs(*shape, config.inference, symmetric=not config.directed)
    centring = (
        Centring.for_batch(encoder, batch.nodes, weights) if config.intercepts else Centring()
    )
    data = Labelled(encoder, centring.applied(batch.nodes), targets, weights, classes)
    edges = _edge_group(batch, columns.width, k, intercepts=config.intercepts)
    design = data.design(np.arange(len(nodes)), intercepts=config.intercepts, edges=edges)
    scorer, monitor = (
        NodeSet(data, structure, design, prior=prior).centred(centring).fit(options, previous)
    )
    scorer, beta = scorer if config.directed else _symmetric(scorer), options.beta
    model = GraphModel(beta, beta, scorer, columns, config.inference, structure.exact)
    return model, Report.of(monitor)


def _edge_group(batch: GraphBatch, n_features: int, n_states: int, *, intercepts: bool) -> Group:
    features = batch.edge_features
    if n_features and not intercepts:
        features = features.select(features.indices > 0)
    return graph_edge_group(batch.offsets, batch.edge_offsets, features, n_features + 1, n_states)


def _symmetric(scorer: Scorer) -> Scorer:
    """Symmetrise the edge tables. Solvers keep them so up to rounding; a warm start may not."""
    tables = scorer.edge_coefficients
    rows = (tables + tables.transpose(0, 2, 1)).reshape(-1, scorer.n_states**2) / 2
    weights = scorer.weights._replace(edges=SparseRows.from_array(rows))
    return Scorer(scorer.encoder, scorer.classes, weights)
