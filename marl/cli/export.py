"""`marl export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from marl.cli.common import AgentOption, SetOption, parse_env_options, stdout_reserved


def command(
    policy: Annotated[str, Argument(help="A run folder, a policy file or a PyMARL agent.th.")],
    out: Annotated[Path, Option(help="The model to write.")] = Path("policy.onnx"),
    env: Annotated[str | None, Option(help="The task to fit it to. [default: its own]")] = None,
    assignments: SetOption = None,
    agent: AgentOption = None,
) -> None:
    """Write a policy as ONNX, with explicit memory and mask inputs."""
    from marl.common.formats import OUTSIDE
    from marl.tools.export import export

    with stdout_reserved():
        exported = export(policy, out.expanduser(), env, agent, parse_env_options(assignments))
    spec = exported.spec

    def shape(*sizes: int) -> str:
        return str(["teams", spec.n_agents, *sizes]).replace("'", "")

    print(f"Wrote {out}")
    print(f"  in   obs          float32 {shape(spec.obs_dim)}")
    print(f"  in   avail        bool    {shape(spec.n_actions)}")
    print(f"  in   memory       float32 {shape(exported.memory_dim)}, zeros when an episode starts")
    print(f"  out  actions      {spec.actions.dtype.__name__:<7} {shape(*spec.actions.shape)}")
    print(f"  out  next_memory  float32 {shape(exported.memory_dim)}")
    if exported.interface:
        print("Encode observations and decode actions as the `interface` in its metadata says.")
    elif exported.origin and exported.origin.env.startswith(OUTSIDE):
        print("The policy does not record its task's spaces. To have them in the model, add --env.")
