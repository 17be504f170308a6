"""Look at a host's GPUs and decide which a task may take. Standard library only."""

# By default CUDA puts the fastest card first, and its numbers differ from nvidia-smi's.
BY_BUS = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
DEFAULT_CLAIMS_FOLDER = "/tmp/expgrid-gpu-claims"  # not TMPDIR, which differs between users
