"""Two more workloads for the suite `queries`, each with generated tables and a file of queries."""
