apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: region}
spec:
  columns:
    - {name: r_regionkey, type: INTEGER, nullable: false}
    - {name: r_name, type: VARCHAR, nullable: false}
    - {name: r_comment, type: VARCHAR, nullable: false}
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: nation}
spec:
  columns:
    - {name: n_nationkey, type: INTEGER, nullable: false}
    - {name: n_name, type: VARCHAR, nullable: false}
    - {name: n_regionkey, type: INTEGER, nullable: false}
    - {name: n_comment, type: VARCHAR, nullable: false}
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: supplier}
spec:
  columns:
    - {name: s_suppkey, type: INTEGER, nullable: false}
    - {name: s_name, type: VARCHAR, nullable: false}
    - {name: s_address, type: VARCHAR, nullable: false}
    - {name: s_nationkey, type: INTEGER, nullable: false}
    - {name: s_phone, type: VARCHAR, nullable: false}
    - {name: s_acctbal, type: "DECIMAL(15,2)", nullable: false}
    - {name: s_comment, type: VARCHAR, nullable: false}
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: customer}
spec:
  columns:
    - {name: c_custkey, type: INTEGER, nullable: false}
    - {name: c_name, type: VARCHAR, nullable: false}
    - {name: c_address, type: VARCHAR, nullable: false}
    - {name: c_nationkey, type: INTEGER, nullable: false}
    - {name: c_phone, type: VARCHAR, nullable: false}
    - {name: c_acctbal, type: "DECIMAL(15,2)", nullable: false}
    - {name: c_mktsegment, type: VARCHAR, nullable: false}
    - {name: c_comment, type: VARCHAR, nullable: false}
  partitionBy:
    - {column: c_custkey, type: Hash, buckets: 12}
  sortBy: [c_custkey]
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: part}
spec:
  columns:
    - {name: p_partkey, type: INTEGER, nullable: false}
    - {name: p_name, type: VARCHAR, nullable: false}
    - {name: p_mfgr, type: VARCHAR, nullable: false}
    - {name: p_brand, type: VARCHAR, nullable: false}
    - {name: p_type, type: VARCHAR, nullable: false}
    - {name: p_size, type: INTEGER, nullable: false}
    - {name: p_container, type: VARCHAR, nullable: false}
    - {name: p_retailprice, type: "DECIMAL(15,2)", nullable: false}
    - {name: p_comment, type: VARCHAR, nullable: false}
  partitionBy:
    - {column: p_partkey, type: Hash, buckets: 12}
  sortBy: [p_partkey]
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: partsupp}
spec:
  columns:
    - {name: ps_partkey, type: INTEGER, nullable: false}
    - {name: ps_suppkey, type: INTEGER, nullable: false}
    - {name: ps_availqty, type: INTEGER, nullable: false}
    - {name: ps_supplycost, type: "DECIMAL(15,2)", nullable: false}
    - {name: ps_comment, type: VARCHAR, nullable: false}
  partitionBy:
    - {column: ps_partkey, type: Hash, buckets: 12}
  sortBy: [ps_partkey]
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: orders}
spec:
  columns:
    - {name: o_orderkey, type: BIGINT, nullable: false}
    - {name: o_custkey, type: INTEGER, nullable: false}
    - {name: o_orderstatus, type: VARCHAR, nullable: false}
    - {name: o_totalprice, type: "DECIMAL(15,2)", nullable: false}
    - {name: o_orderdate, type: DATE, nullable: false}
    - {name: o_orderpriority, type: VARCHAR, nullable: false}
    - {name: o_clerk, type: VARCHAR, nullable: false}
    - {name: o_shippriority, type: INTEGER, nullable: false}
    - {name: o_comment, type: VARCHAR, nullable: false}
  partitionBy:
    - {column: o_orderkey, type: Hash, buckets: 12}
  sortBy: [o_orderkey]
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: lineitem}
spec:
  columns:
    - {name: l_orderkey, type: BIGINT, nullable: false}
    - {name: l_partkey, type: INTEGER, nullable: false}
    - {name: l_suppkey, type: INTEGER, nullable: false}
    - {name: l_linenumber, type: INTEGER, nullable: false}
    - {name: l_quantity, type: "DECIMAL(15,2)", nullable: false}
    - {name: l_extendedprice, type: "DECIMAL(15,2)", nullable: false}
    - {name: l_discount, type: "DECIMAL(15,2)", nullable: false}
    - {name: l_tax, type: "DECIMAL(15,2)", nullable: false}
    - {name: l_returnflag, type: VARCHAR, nullable: false}
    - {name: l_linestatus, type: VARCHAR, nullable: false}
    - {name: l_shipdate, type: DATE, nullable: false}
    - {name: l_commitdate, type: DATE, nullable: false}
    - {name: l_receiptdate, type: DATE, nullable: false}
    - {name: l_shipinstruct, type: VARCHAR, nullable: false}
    - {name: l_shipmode, type: VARCHAR, nullable: false}
    - {name: l_comment, type: VARCHAR, nullable: false}
  partitionBy:
    - {column: l_orderkey, type: Hash, buckets: 12}
  sortBy: [l_orderkey]
