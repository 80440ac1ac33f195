"""Find three regimes in a made-up series with heavy-tailed noise, without any labels."""

import numpy as np

from margent import ChainClustering
from margent.metrics import one_to_one_error

rng = np.random.default_rng(0)
true = (rng.random(6000) < 0.04).cumsum() % 3
series = np.array([[0, 0], [2, 0], [1, 2]])[true] + rng.standard_t(3, (6000, 2))

model = ChainClustering(n_states=3).fit([series[:4000]])
[states] = model.predict([series[4000:]])
print(f"accuracy on the rest of the series: {1 - one_to_one_error(true[4000:], states):.3f}")
