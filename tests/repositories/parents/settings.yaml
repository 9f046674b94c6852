shared: platform/cluster
