# Fits price = intercept + slope * ln(size) over all of the quick start's trades. Each partition gives
# five sums, so no row leaves its worker.
#
#   kubectl apply -f examples/regression.yaml -f examples/quickstart.yaml
#   dorsal run -f examples/regression.yaml examples/quickstart.yaml      needs numpy and pyarrow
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
  name: regression
spec:
  after: [make-trades]
  mapReduce:
    source: SELECT size, price FROM demo_trades WHERE size > 0 AND price IS NOT NULL
    python: |
      import numpy as np

      def map(table):
          x, y = np.log(table["size"].to_numpy()), table["price"].to_numpy()
          return np.array([len(x), x.sum(), y.sum(), x @ x, x @ y])

      def reduce(a, b):
          return a + b

      def final(sums):
          n, x, y, xx, xy = sums
          intercept, slope = np.linalg.solve([[n, x], [x, xx]], [y, xy])
          return {"trades": int(n), "intercept": intercept, "slope": slope}
