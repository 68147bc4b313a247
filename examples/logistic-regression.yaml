# Fits the chance that a trade is for 500 shares or more, from the logarithm of its price. Each round is
# one step of Newton's method over all of the quick start's trades, and no row leaves its worker.
#
#   kubectl apply -f examples/logistic-regression.yaml -f examples/quickstart.yaml
#   dorsal run -f examples/logistic-regression.yaml examples/quickstart.yaml      needs numpy and pyarrow
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata:
  name: default
spec:
  python: {enabled: true}
---
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata:
  name: logistic-regression
spec:
  after: [make-trades]
  mapReduce:
    source: SELECT size, price FROM demo_trades WHERE size > 0 AND price > 0
    maxIterations: 10
    python: |
      import numpy as np

      def initial():
          return {"intercept": 0.0, "slope": 0.0}

      def map(table, fit):
          x, is_large = np.log(table["price"].to_numpy()), table["size"].to_numpy() >= 500
          chance = 1 / (1 + np.exp(-fit["intercept"] - fit["slope"] * x))
          miss, weight = is_large - chance, chance * (1 - chance)
          return np.array([miss.sum(), miss @ x, weight.sum(), weight @ x, (weight * x) @ x])

      def reduce(a, b):
          return a + b

      def final(sums, fit):
          miss, miss_x, w, wx, wxx = sums
          step = np.linalg.solve([[w, wx], [wx, wxx]], [miss, miss_x])
          return {"intercept": fit["intercept"] + step[0], "slope": fit["slope"] + step[1]}

      def done(previous, current):
          return all(abs(current[name] - previous[name]) < 1e-9 for name in current)
