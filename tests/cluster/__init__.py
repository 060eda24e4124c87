"""What is particular to Redis Cluster. ON_CLUSTER=1 runs the tests of behaviour on one too."""
