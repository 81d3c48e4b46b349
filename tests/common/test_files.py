import errno
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marl.common.errors import RunError, UserError
from marl.common.files import (
    MAX_YAML_BYTES,
    dump_yaml,
    parse_yaml,
    read_json,
    read_text,
    read_yaml,
    write_output,
)

BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 12)
)
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}]\n" for i in range(1, 50))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_yaml_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    text = "lr: 5e-4\nsteps: 2_000_000\nseed: 010\nmap: 3m\nname: café\nday: 2024-01-02\nt: 1:30\n"
    (tmp_path / "a.yaml").write_text(text, encoding, newline=newline)
    assert read_yaml(tmp_path / "a.yaml") == {
        "lr": 0.0005,
        "steps": 2_000_000,
        "seed": 10,
        "map": "3m",
        "name": "café",
        "day": "2024-01-02",
        "t": "1:30",
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOMB, "expands to more than"),
        (CHAIN, "nested deeper"),
        ("a: &a [*a]", "contains itself"),
        ("a: " + "[" * 50_000, "nested deeper"),
        ("#" * (MAX_YAML_BYTES + 1), "larger than the limit"),
        ("lr: 1\nlr: 2", "line 2.*'lr' appears twice"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a:\n\tb: 1", "line 2"),
        ("a: 1\nb:\xa02\nc: 3", "no-break spaces"),
        ("- 1", "'key: value'"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_yaml_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_yaml(tmp_path / "a.yaml")


def test_deep_json_is_refused(tmp_path):
    (tmp_path / "a.json").write_text("[" * 200_000)
    with pytest.raises(UserError, match="nested too deeply"):
        read_json(tmp_path / "a.json")


TRICKY = st.text("0123456789eE.-+_:&*![]{}<,?#'\" \nab", max_size=12)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TRICKY,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TRICKY, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(VALUES, TRICKY)
def test_what_is_dumped_reads_back_and_any_other_text_parses_or_is_refused(value, text):
    assert parse_yaml(dump_yaml(value), "dumped") == value
    try:
        parse_yaml(text, "typed")
    except UserError as error:
        assert "typed" in str(error)


@pytest.mark.parametrize(
    "text", ["step;Rückgabe €\n1;2\n", "a: ~{", "日本語", "# coding: cp1252\né"]
)
def test_valid_utf8_is_never_taken_for_another_encoding(tmp_path, text):
    (tmp_path / "a").write_bytes(text.encode())
    assert read_text(tmp_path / "a", 100) == text


def test_switches_are_booleans_unless_quoted():
    text = "[yes, No, ON, off, 'no', y, n, -.5, 09, =]"
    assert parse_yaml(text, "--set") == [True, False, True, False, "no", "y", "n", -0.5, 9, "="]


def test_what_is_dumped_means_the_same_in_yaml_1_1():
    content = {"z": 1e-5, "a": ["no", "1:30", "2024-01-02", "5e-4"], "m": {}}
    expected = "z: 1.0e-05\na:\n- 'no'\n- '1:30'\n- '2024-01-02'\n- '5e-4'\nm: {}\n"
    assert dump_yaml(content) == expected


def test_an_output_replaces_only_an_untouched_earlier_one(tmp_path):
    path = tmp_path / "new" / "table.csv"
    write_output(path, "first")
    (tmp_path / "new").rename(tmp_path / "moved")
    path = tmp_path / "moved" / "table.csv"
    write_output(path, "second")
    assert path.read_text() == "second"

    edited, kept_copy, link = path, path.with_name("kept.csv"), path.with_name("link.csv")
    kept_copy.write_text("second")
    edited.write_text("second, with my notes")
    link.symlink_to("nowhere")
    for theirs in edited, kept_copy, link:
        with pytest.raises(UserError, match="no record of writing it"):
            write_output(theirs, "third")
    assert (edited.read_text(), kept_copy.read_text()) == ("second, with my notes", "second")


def test_a_full_disk_is_named_and_leaves_the_earlier_output(tmp_path, monkeypatch):
    def fail(*paths):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_output(tmp_path / "a.csv", "first")
    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"a\.csv is full"):
        patch.setattr(os, "replace", fail)
        write_output(tmp_path / "a.csv", "second")
    assert (tmp_path / "a.csv").read_text() == "first"
    write_output(tmp_path / "a.csv", "third")
