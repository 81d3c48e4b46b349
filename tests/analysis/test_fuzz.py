"""Whatever a file holds, comparing gives strict JSON or a UserError."""

import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import marl
from tests.analysis.files import marl_eval, own_run, sacred

briefly = settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
values = scalars | st.lists(scalars, max_size=3) | st.dictionaries(st.just("value"), scalars)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def survives(path):
    for options in {}, {"x": "seconds", "statistic": "mean"}:
        with suppress(marl.UserError):
            result = marl.compare(path, **options)
            assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["runs"]
            assert "Seeds" in repr(result)


@briefly
@given(
    name=st.sampled_from(["config.yaml", "run.json", "metrics.csv", "episodes_rewards.npy"]),
    start=st.integers(0, 200),
    removed=st.integers(0, 8),
    added=st.binary(max_size=4),
)
def test_damaged_bytes(tmp_path, name, start, removed, added):
    path = own_run(tmp_path) / name
    data = path.read_bytes()
    path.write_bytes(data[:start] + added + data[start + removed :])
    survives(tmp_path)


@briefly
@given(
    point=st.dictionaries(st.sampled_from(["step_count", "win_rate", "elapsed_time"]), values),
    info=st.dictionaries(st.sampled_from(["test_return_mean", "test_return_mean_T"]), values),
    config=st.dictionaries(st.sampled_from(["name", "seed", "env", "env_args", "lr"]), values),
)
def test_odd_json(tmp_path_factory, point, info, config):
    folder = tmp_path_factory.mktemp("json")
    marl_eval(folder / "a.json", {"0": {"step_1": {"step_count": 1, "return": [1]} | point}})
    sacred(
        folder / "1", {"test_return_mean": [1, 2], "test_return_mean_T": [1, 2]} | info, **config
    )
    sacred(folder / "2")
    survives(folder)


words = ["steps", "win_rate", "seed", "seconds", "0", "1", "0.5", "1e999", "inf", "Total"]


@briefly
@given(st.lists(st.sampled_from([*words, *',,,;\t\n\n\n"%-#( ']), max_size=30), st.booleans())
def test_odd_csv(tmp_path, tokens, headed):
    (tmp_path / "a.csv").write_text("steps,return\n3,4\n" * headed + "".join(tokens))
    survives(tmp_path / "a.csv")
