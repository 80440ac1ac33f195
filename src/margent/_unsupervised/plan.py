"""The options of clustering, validated, with the method chosen and its defaults filled in."""

from typing import Any, NamedTuple

import numpy as np

from margent._data.checks import check_choice, check_flag, check_integer, check_number
from margent._data.limits import check_label_count
from margent._models.expansion import MAX_WINDOW
from margent._training.kernels import KernelOptions
from margent._training.progress import Reporter, silent
from margent._unsupervised.margins.balance import Balance

MARGIN_METHODS = ("sdp", "alternating", "relabel")
_CONVEX = ("sdp", "alternating")
# The most positions for a matrix of all pairs, with edges and without. The conic solver's time
# grows as their cube.
_LIMITS = {"sdp": (200, 600), "alternating": (120, 300)}
# "auto" takes "sdp" for so few positions, with edges and without,
_QUICK = (100, 200)
# and for chains of this many in all.
_FACTORED = (2_000, 50_000)
# With no balance given, a cluster of rows may be this small a part of an even share.
_LEAST = 0.06
_LANDMARKS = 500
# Up to this many rows "auto" also starts from the relaxation. With more it says less.
_CONVEX_START = 5_000
_VARIANTS = {"relaxation": ("equivalence", "indicator"), "update": ("cut", "block")}
_TOLS = {"sdp": 1e-3, "alternating": 1e-2, "relabel": 0.0, "ratio": 1e-3}
_ITERATIONS = {"sdp": 10_000, "alternating": 50, "relabel": 100, "ratio": 500}
# The methods on which each option has an effect, and the value that says nothing.
_SCOPES: dict[str, tuple[tuple[str, ...], Any]] = {
    "balance": (MARGIN_METHODS, None),
    "kernel": (MARGIN_METHODS, None),
    "center": (MARGIN_METHODS, True),
    "window": (MARGIN_METHODS, 1),
    "transition_weight": (MARGIN_METHODS, 1.0),
    "relaxation": (("sdp",), "equivalence"),
    "update": (("alternating",), "cut"),
    "solver": (_CONVEX, "auto"),
}
# The methods for each option that only tunes a method, and so has no say in the choice of one.
_TUNING = {"n_init": ("relabel", "ratio"), "tol": ("sdp", "alternating", "ratio")}


class ClusteringParams(NamedTuple):
    """The options as the user set them. The last seven are for chains alone."""

    chains: bool
    n_states: int | str
    method: str
    l2: float | None
    balance: float | None
    kernel: object
    center: bool
    n_init: int | None
    tol: float | None
    max_iter: int | None
    solver: str = "auto"
    window: int = 1
    transition_weight: float = 1.0
    relaxation: str = "equivalence"
    update: str = "cut"
    kind: str = "auto"
    min_duration: int = 1
    time_scale: int | None = None


class Plan(NamedTuple):
    """How to find the states."""

    method: str
    n_states: int
    l2: float | None
    n_init: int
    max_iter: int
    tol: float
    rng: np.random.Generator
    balance: float = 1.0
    center: bool = True
    window: int = 1
    transition_weight: float = 1.0
    variant: str = ""
    solver: str | None = None  # Of a convex method: "conic" or "low-rank".
    small: bool = True  # Whether a convex method may build matrices of all pairs.
    convex_start: bool = False  # Whether "relabel" also starts from the relaxation of the rows.
    report: Reporter = silent
    kind: str = "level"  # Or "shape"; or "auto", if the data is to decide.
    counting: bool = False  # Whether the data decides n_states, which is then the first to try.
    min_duration: int = 1  # The least length of a run, but for a sequence's first and last.
    uneven: bool = False  # Whether "relabel" may find clusters of any sizes, and is always tried.
    time_scale: int | None = None  # The length of a stretch that shows a state of shape.

    @property
    def penalty(self) -> float:
        """The l2 of a margin method, which always has one."""
        assert self.l2 is not None
        return self.l2

    @property
    def sizes(self) -> tuple[float, float]:
        """The slack and the least share of the `Balance` that an SVM's labels must meet."""
        if self.uneven and self.method == "relabel":
            return 1.0, _LEAST / self.n_states
        return self.balance, 0.0

    def relabelling(self) -> "Plan":
        """Return the untuned plan of "relabel" for the same rows."""
        return self._replace(
            method="relabel", n_init=2, max_iter=_ITERATIONS["relabel"], solver=None
        )

    @property
    def linked(self) -> bool:
        return self.transition_weight > 0

    def affordable(self, kernel: KernelOptions | None) -> KernelOptions | None:
        """Return the kernel, with landmarks if its whole Gram matrix must not be built."""
        if kernel is None or self.small or kernel.n_landmarks:
            return kernel
        return kernel._replace(n_landmarks=_LANDMARKS)

    def untuned(self) -> "Plan":
        """Return this plan of "ratio" with the default l2, n_init, max_iter and tol."""
        return self._replace(l2=None, n_init=1, max_iter=_ITERATIONS["ratio"], tol=_TOLS["ratio"])

    def without_order(self) -> "Plan":
        """Return a plan for independent positions: widen the margins of k-means, at any balance."""
        rounds = _ITERATIONS["relabel"]
        plan = Plan("relabel", self.n_states, 1.0, 1, rounds, 0.0, self.rng, transition_weight=0.0)
        return plan._replace(report=self.report, min_duration=self.min_duration)


def make_plan(
    params: ClusteringParams, count: int, rng: np.random.Generator, report: Reporter
) -> Plan:
    """Validate the options for ``count`` positions of chains, or rows, and fill in defaults."""
    chains = params.chains
    name, things = ("n_states", "positions") if chains else ("n_clusters", "rows")
    counting = chains and isinstance(params.n_states, str)
    if counting and params.n_states != "auto":
        raise ValueError(f"n_states must be a whole number or 'auto'; got {params.n_states!r}")
    k = min(2, max(count, 1)) if counting else check_integer(name, params.n_states)
    check_label_count(k, name.removeprefix("n_"))
    if k > count:
        raise ValueError(
            f"{name}={k} is more than the number of {things}: n_samples={count}"
            if not chains
            else f"n_states={k} is more than the {count} observed position(s)"
        )
    window = check_integer("window", params.window)
    if window % 2 == 0 or window > MAX_WINDOW:
        raise ValueError(f"window must be an odd number up to {MAX_WINDOW}; got {window}")
    weight = check_number("transition_weight", params.transition_weight) * chains
    center = check_flag("center", params.center)
    variants = {key: check_choice(key, getattr(params, key), _VARIANTS[key]) for key in _VARIANTS}
    method = _method(params, count, edges=weight > 0)
    if counting and method != "ratio":
        raise ValueError(f"method={method!r} cannot choose the number of states; give n_states")
    min_duration = check_integer("min_duration", params.min_duration)
    if min_duration > 1 and method != "ratio":
        raise ValueError(f"method={method!r} cannot keep to min_duration; leave one of them out")
    if min_duration > count:
        raise ValueError(
            f"min_duration={min_duration} is more than the {count:,} observed position(s)"
        )
    variant = variants["update" if method == "alternating" else "relaxation"]
    solver, small = None, True
    if method in _CONVEX:
        small = count <= (limit := _LIMITS[method][weight == 0])
        asked = check_choice("solver", params.solver, ("auto", "low-rank", "conic"))
        needs = "relaxation='indicator'" if variant == "indicator" else "method='alternating'"
        if (method, variant) == ("sdp", "equivalence"):
            needs = "solver='conic'" if asked == "conic" else ""
        elif asked == "low-rank":
            raise ValueError(f"{needs} needs the conic solver; leave out solver='low-rank'")
        if needs and not small:
            raise ValueError(
                f"{needs} takes at most {limit} {things}, and there are {count:,}: its time grows "
                "as their cube. Without it, method='sdp' takes any number."
            )
        solver = "conic" if needs else "low-rank"

    def option(key: str, check: Any, default: Any, **rules: bool) -> Any:
        value = getattr(params, key)
        return default if value is None else check(key, value, **rules)

    default_l2 = None if method == "ratio" else 100.0 if chains else 10.0
    automatic = params.solver == "auto" and params.method in ("auto", "relabel")
    return Plan(
        method,
        k,
        option("l2", check_number, default_l2, zero=False),
        option("n_init", check_integer, 1 if method == "ratio" else 2),
        option("max_iter", check_integer, _ITERATIONS[method]),
        option("tol", check_number, _TOLS[method], zero=False),
        rng,
        _slack(params.balance, method, count, k),
        center,
        window,
        weight,
        variant,
        solver,
        small,
        (params.method, chains, k) == ("auto", False, 2) and count <= _CONVEX_START,
        report,
        _kind(params, method),
        counting,
        min_duration,
        not chains and params.balance is None and automatic,
        option("time_scale", check_integer, None),
    )


def _method(params: ClusteringParams, count: int, *, edges: bool) -> str:
    methods = (*MARGIN_METHODS, "ratio") if params.chains else MARGIN_METHODS
    method = check_choice("method", params.method, ("auto", *methods))
    given = {key: scope for key, (scope, unset) in _SCOPES.items() if getattr(params, key) != unset}
    if method == "auto":
        convex = count <= _QUICK[not edges] or (edges and _suits_factors(params, count))
        order = ["sdp", "relabel"] if convex else ["relabel", "sdp"]
        order = (["ratio"] if params.chains else []) + order + ["alternating"]
        method = next((m for m in order if all(m in scope for scope in given.values())), order[0])
    else:
        given |= {key: scope for key, scope in _TUNING.items() if getattr(params, key) is not None}
    for key, scope in given.items():
        if method not in scope:
            users = " or ".join(repr(m) for m in scope if m in methods)
            raise ValueError(f"{key} has no effect with method={method!r}; it is for {users}")
    return method


def _kind(params: ClusteringParams, method: str) -> str:
    """Choose states of level if one of their methods is asked for, and else the given kind."""
    kind = check_choice("kind", params.kind, ("auto", "level", "shape"))
    if params.time_scale is not None:
        implied = "level" if check_integer("time_scale", params.time_scale) == 1 else "shape"
        if kind not in ("auto", implied):
            raise ValueError(f"time_scale={params.time_scale} means kind={implied!r}; got {kind!r}")
        kind = implied
    unset = {"method": "auto"} | {key: value for key, (_, value) in _SCOPES.items()}
    unset |= dict.fromkeys(["l2", "max_iter", *_TUNING])
    given = [key for key, value in unset.items() if getattr(params, key) != value]
    if given and kind == "shape":
        raise ValueError(f"{given[0]} has no effect with kind='shape'")
    return kind if (params.method, method) == ("auto", "ratio") else "level"


def _suits_factors(params: ClusteringParams, count: int) -> bool:
    """Return whether "sdp" takes these chains, and they are of a kind where it beats "relabel"."""
    k, (least, most) = params.n_states, _FACTORED
    if k not in (2, 3) or not least <= count <= most:
        return False
    return params.balance is None or check_number("balance", params.balance) < 1 / (k * (k - 1))


def _slack(balance: float | None, method: str, count: int, k: int) -> float:
    least = Balance(count, k, 0.0).least_slack
    # An empty state has no row in the relaxation, so with this much slack one could vanish.
    most = 1 / (k * (k - 1)) if method in _CONVEX and k > 1 else np.inf
    if balance is None:
        return float(max(min(0.6 / k, 0.9 * most), least))
    slack = check_number("balance", balance)
    if slack < least - 1e-12:
        raise ValueError(
            f"balance={slack:g} is impossible: however {count} items are split {k} ways, a share "
            f"is {least:.3g} or more away from 1/{k}"
        )
    if slack >= most:
        raise ValueError(
            f"with {k} states method={method!r} needs balance < {most:.3g}, or a state could "
            f"vanish; got {slack:g}"
        )
    return slack
