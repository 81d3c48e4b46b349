"""Files of recorded episodes: what is written is read back, and what is unsound is refused."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch

from marl.common.errors import UserError
from marl.common.formats import FORMAT
from marl.common.spec import ActionSpec
from marl.data.episodes import Episodes
from marl.data.recorded import reading
from marl.data.recorded.dataset import DataSet, open_files
from marl.data.recorded.layout import Header
from marl.data.recorded.writing import write_episodes
from tests.samples import LENGTHS, SPEC, batch_of, random_episodes, with_garbage


def written(path, *batches, spec=SPEC):
    about = {"revisions": {}, "policy": "random", "epsilon": 0, "seed": 0}
    header = Header(format=FORMAT, env={"name": "py:a.py:A"}, spec=spec, **about)
    write_episodes(path, header, batches or [random_episodes(spec=spec)])
    return path


def read(*paths, spec=SPEC, most=4):
    dataset = DataSet(open_files(paths), spec)
    return Episodes.concatenate([dataset.read(piece) for piece in dataset.pieces(most)])


def assert_same(found, wanted, spec=SPEC):
    torch.testing.assert_close(*(batch_of(each, spec).tensors() for each in (found, wanted)))
    assert (found.truncated == wanted.truncated).all()


def rewrite(path, name, change):
    """Replace an array by `change(array)`, or drop it if that is None."""
    with h5py.File(path, "r+") as file:
        values = change(file[name][:])
        del file[name]
        if values is not None:
            file[name] = values


def put(place, value):
    def change(values):
        values = values.astype(float)
        values[place] = value
        return values

    return change


@pytest.mark.parametrize("actions", [SPEC.actions, ActionSpec((2, 3)), ActionSpec((), 5)])
def test_episodes_come_back_as_they_were_written(tmp_path, actions):
    spec = replace(SPEC, actions=actions)
    parts = [random_episodes(1, (2, 3), spec), random_episodes(2, spec=spec)]
    for part in parts if actions.kind == "multi_discrete" else ():
        part.avail[:], part.actions = True, part.actions[..., None] % actions.choices
    path = written(tmp_path / "a.h5", *parts, spec=spec)
    assert_same(read(path, spec=spec), Episodes.concatenate(parts), spec)


def test_the_layout_is_that_of_odis(tmp_path):
    with h5py.File(written(tmp_path / "a.h5", with_garbage(random_episodes(), extra=0))) as file:
        layout = {name: (array.shape[2:], array.dtype.name) for name, array in file.items()}
        assert layout == {
            "obs": ((3, 11), "float32"),
            "state": ((13,), "float32"),
            "actions": ((3, 1), "int64"),
            "actions_onehot": ((3, 5), "float32"),
            "avail_actions": ((3, 5), "int32"),
            "reward": ((1,), "float32"),
            "terminated": ((1,), "uint8"),
            "filled": ((1,), "int64"),
            "alive": ((3,), "uint8"),
        }
        assert (file["filled"][:].sum(axis=(1, 2)) - 1).tolist() == list(LENGTHS)
        assert file["obs"].shape[:2] == (6, 10) and not file["obs"][1, 2:].any()


def test_another_writers_types_axes_and_padding_give_the_same_episodes(tmp_path):
    episodes = random_episodes()
    episodes.obs *= episodes.alive[..., None]
    path = written(tmp_path / "a.h5", episodes)
    with h5py.File(path, "r+") as file:
        del file.attrs["marl"], file["alive"]
    for name in "actions", "reward", "terminated", "filled":
        rewrite(path, name, lambda values: values[..., 0].astype(">f8"))
    rewrite(path, "obs", put((1, slice(2, None)), np.nan))
    rewrite(path, "actions", put((1, 1), 77))  # beside the last frame, and never taken
    assert_same(read(path), episodes)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("state", lambda x: None, "no array state"),
        ("obs", lambda x: x[:4], "cut short.*obs has 4 episodes, and filled has 6"),
        ("obs", lambda x: x[:, :-1], "obs has 9 frames"),
        ("obs", lambda x: x[..., :7], "in obs, obs_dim is 7 there and 11 here"),
        ("obs", lambda x: x[:, :, :2], "n_agents is 2 there and 3 here"),
        ("obs", lambda x: x.reshape(6, 10, 33), r"needs \[episodes, frames, 3, 11\]"),
        ("avail_actions", lambda x: x[..., :4], "n_actions is 4 there and 5 here"),
        ("reward", lambda x: x.repeat(3, axis=2), "one number for the team"),
        ("reward", lambda x: x.astype("S3"), "must hold numbers"),
        ("reward", put((3, 8), np.inf), "episode 3 has NaN or infinity in reward"),
        ("state", put((5, 6), 1e200), "episode 5 has NaN or infinity in state"),
        ("filled", put(slice(4, None), 0), "episode 4 has no step.*cut short"),
        ("filled", put((0, 2), 0), "episode 0 has a gap"),
        ("filled", put((2, 4), 0), "episode 2 has terminated at its last filled frame"),
        ("terminated", put((3, 2), 1), "episode 3 goes on after"),
        ("actions", put((2, 0), 5), "episode 2 has actions that are not among"),
        ("actions", put((2, 0), 0.5), "episode 2 has actions that are not among"),
        ("avail_actions", put((5, 1), 0), "episode 5 has actions that its avail_actions rule out"),
        ("avail_actions", put((1, 1), 0), "episode 1 has not terminated, yet has no avail"),
    ],
)
def test_an_unsound_array_is_refused_by_name(tmp_path, monkeypatch, name, change, message):
    monkeypatch.setattr(reading, "PIECE_BYTES", 8000)
    rewrite(path := written(tmp_path / "a.h5"), name, change)
    with pytest.raises(UserError, match=message):
        read(path)


def test_a_file_that_is_not_whole_or_not_this_tasks_is_refused(tmp_path):
    content = (path := written(tmp_path / "a.h5")).read_bytes()
    with h5py.File(path) as file:
        at = file["obs"].id.get_chunk_info(0).byte_offset + 50
    for data, message in [
        (content[:-100], "cut short"),
        (content[:at] + bytes(20) + content[at + 20 :], "damaged"),
        (b"steps,reward\n", "not an HDF5 file"),
        (content.replace(b'"format":%d' % FORMAT, b'"format":9'), "newer marl"),
        (content.replace(b'"horizon":9', b'"horizon":['), "damaged"),
    ]:
        (tmp_path / "b.h5").write_bytes(data)
        with pytest.raises(UserError, match=message):
            read(tmp_path / "b.h5")
    with pytest.raises(UserError, match="episode 3 has more steps than the task's horizon of 8"):
        read(path, spec=replace(SPEC, horizon=8))
    with pytest.raises(UserError, match="Give each file once"):
        read(path, path)


@pytest.mark.parametrize("way", ["link", "soft link", "virtual", "external"])
def test_no_other_file_is_followed(tmp_path, way):
    path, other = written(tmp_path / "a.h5"), str(written(tmp_path / "other.h5"))
    with h5py.File(path, "r+") as file:
        shape = file.pop("state").shape
        if way == "virtual":
            layout = h5py.VirtualLayout(shape, "f4")
            layout[:] = h5py.VirtualSource(other, "state", shape)
            file.create_virtual_dataset("state", layout)
        elif way == "external":
            file.create_dataset("state", shape, "u1", external=[(other, 0, 10**4)])
        else:
            file["far"] = h5py.ExternalLink(other, "state")
            file["state"] = (
                h5py.SoftLink("/far") if "soft" in way else file.get("far", getlink=True)
            )
    with pytest.raises(UserError, match="does not hold state itself"):
        open_files([path])


@pytest.mark.parametrize(
    ("lead", "message"), [((10**9, 10), "10,000,000 episodes"), ((2, 10**9), "2 GiB an episode")]
)
def test_a_small_file_that_claims_a_huge_size_is_refused(tmp_path, lead, message):
    with h5py.File(written(tmp_path / "a.h5")) as model, h5py.File(tmp_path / "b.h5", "w") as file:
        for name, array in model.items():
            row = array.shape[2:]
            file.create_dataset(name, lead + row, "f4", chunks=(1, 2, *row), fillvalue=1)[0, 0] = 1
    with pytest.raises(UserError, match=message):
        open_files([tmp_path / "b.h5"])


def test_a_folder_is_its_files_in_name_order(tmp_path):
    (tmp_path / "run").mkdir()
    parts = [random_episodes(1), random_episodes(2)]
    written(tmp_path / "run" / "part_1.H5", parts[1]), written(tmp_path / "a.hdf5", parts[0])
    (tmp_path / "._a.hdf5").write_text("as macOS leaves beside a file")
    assert_same(read(tmp_path), Episodes.concatenate(parts))
