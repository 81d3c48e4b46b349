"""`marl export`: a policy as an ONNX model with explicit memory and mask inputs."""

import json
import logging
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

import marl
from marl.common.errors import RunError, UserError, require
from marl.common.files import check_output, write_output
from marl.networks.policy import Policy
from marl.runs.reopening import reopened_policy
from marl.store.loaded import LoadedPolicy
from marl.tools.match import SCRIPTED
from marl.training.process import isolated_torch

INPUTS = ("obs", "avail", "memory")
OUTPUTS = ("actions", "next_memory")
OPSET = 18


def export(
    source: str,
    out: Path,
    env: str | None = None,
    agent: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> LoadedPolicy:
    """Write `Policy.forward` for any number of teams, having checked it in onnxruntime."""
    check_output(out, ".onnx")
    if source in SCRIPTED or source.startswith("py:"):
        raise UserError(f"{source!r} has no network to export. Give a run folder or a policy file.")
    if options and env is None:
        raise UserError("--set needs --env: export runs no environment unless you name it.")
    policy = reopened_policy(source, env, agent, {"env": options} if options else None).eval()
    name = policy.origin.env if policy.origin and env is None else str(env)
    about = {"env": name, "spec": json.dumps(policy.spec.to_dict())}
    if policy.interface:
        about["interface"] = json.dumps(policy.interface)
    with isolated_torch(1):
        model = to_onnx(policy, about)
    write_output(out, model)
    return policy


def to_onnx(policy: Policy, metadata: dict[str, str]) -> bytes:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or onnxruntime reports to its makers
    onnx, _, runtime = (require(name, "onnx") for name in ("onnx", "onnxscript", "onnxruntime"))
    teams = torch.export.Dim("teams", max=2**24)  # torch 2.7 needs a bound; the model has none
    exporter = logging.getLogger("torch.onnx")
    level = exporter.level
    exporter.setLevel(logging.ERROR)  # it lists the operators of packages that we do not use
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                policy,
                tuple(map(torch.from_numpy, _example(policy, teams=2))),
                input_names=INPUTS,
                output_names=OUTPUTS,
                dynamic_shapes=({0: teams},) * len(INPUTS),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    finally:
        exporter.setLevel(level)
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths in them
    onnx.helper.set_model_props(model, metadata | {"marl": marl.__version__})
    data = model.SerializeToString()
    _verify(runtime, data, policy)
    return data


def _example(policy: Policy, teams: int) -> tuple[np.ndarray, ...]:
    rng, spec = np.random.default_rng(0), policy.spec
    obs = rng.random((teams, spec.n_agents, spec.obs_dim), np.float32)
    avail = rng.random((teams, spec.n_agents, spec.n_actions)) < 0.7
    avail[..., np.cumsum([0, *spec.actions.choices[:-1]])] = True
    return obs, avail, rng.random((teams, spec.n_agents, policy.memory_dim), np.float32)


def _verify(runtime: Any, model: bytes, policy: Policy) -> None:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    inputs = _example(policy, teams=64)
    results = session.run(OUTPUTS, dict(zip(INPUTS, inputs, strict=True)))
    for name, got, wanted in zip(OUTPUTS, results, Policy.act(policy, *inputs), strict=True):
        # Rounding may turn the odd near-tie between two actions the other way.
        if got.shape != wanted.shape or np.isclose(got, wanted, atol=1e-3).mean() < 0.98:
            raise RunError(
                f"The exported model's {name} differ from the policy's. Nothing written."
            )
