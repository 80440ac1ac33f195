"""The thresholds by which the states of sequences are found, counted and chosen.

``benchmarks/ablation.py`` measures what each one earns. Limits on time and memory, and guards
against rounding, stand beside the code that needs them.
"""

# The most states that are tried, where their number is to be chosen.
MOST_STATES = 12

# Describing a stretch. The filters have what the energies leave of a weight of 1.
FILTERS_PER_STEP = 256
ENERGY_WEIGHT, LEVEL_WEIGHT = 0.2, 0.03
# A column's level counts if the changes between its cells have this kurtosis. Drift has 3.
LEVEL_KURTOSIS = 6.0

# Searching among cells, on a coarse grid and on a fine one.
CELLS, FINE_CELLS = 256, 768
# Cells within this share of a filter's span may not predict each other.
OVERLAP = 0.75
RIDGE, FINE_RIDGE = 0.3, 1.5
SWITCH_COST, FINE_SWITCH_COST = 4.5, 2.5

# Judging labelled cells. A switch costs this times the share of their variance within states.
JUDGED_SWITCH_COST = 3.75
# A state costs this share of the best gain per state, and at least this much.
STATE_SHARE, STATE_COST = 0.35, 5.0
# A state's mean is shrunk as if it had this many more cells, so that a small one gains less.
PRIOR_CELLS = 8.0
# The mean run must hold this many cycles.
CYCLES_PER_RUN = 2.0
# A cycle lifts the autocorrelation by this much above its dip.
CYCLE_RISE = 0.25

# Autoregressions describe states of shape only if they raise the number of runs by no more.
RUN_GROWTH = 1.5
# Their evidence per position must reach this, for them to overrule the judge.
LEAST_EVIDENCE = 0.05
# Errors count as normal up to this kurtosis.
KURTOSIS = 3.5

# Levels leave drift if neighbours still have this correlation.
DRIFT_CORRELATION = 0.3
# Plain steps leave less correlation than this. Data with more is slow, and may be cut into bands.
# Steps are distinct if a position's value alone gives its state this often.
PLAIN_CORRELATION, PLAIN_AGREEMENT = 0.5, 0.9
# Steps count only if a state tells this share of the entropy of the next.
STEP_ORDER = 0.2
# Steps that are not plain count if each state's mean run is this long, and they beat shapes if they
# gain this much per position.
STEP_RUN, STEP_GAIN = 8.0, 0.05
