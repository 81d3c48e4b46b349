import os

# Tests run side by side, so each keeps to one core; subprocesses inherit this.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(name, "1")

# Nothing that the tests import may report to its makers.
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "RAY_USAGE_STATS_ENABLED": "0"}
os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
