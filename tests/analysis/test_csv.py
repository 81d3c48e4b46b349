import pytest

import marl
from tests.analysis.files import own_run
from tests.analysis.results import groups

SAVED = {
    "plain": "steps,win_rate\n0,0\n5000,0.125\n1000000,0.5\n",
    "bom and crlf": "\ufeffSteps,Win rate\r\n0,0\r\n5000,0.125\r\n1000000,0.5\r\n",
    "old mac": "steps,win_rate\r0,0\r5000,0.125\r1000000,0.5",
    "german": "steps;win_rate\n0;0\n5.000;0,125\n1.000.000;0,5\n",
    "french": "steps;win_rate\n0;0\n5\u202f000;12,5 %\n1\u202f000\u202f000;50 %\n",
    "thousands": 'steps,win_rate\n0,0\n"5,000",0.125\n"1,000,000",0.5\n',
    "percent title": "Step\tWin rate (%)\n0\t0\n5000\t12.5\n1.00E+06\t50\n",
    "sep line": "sep=;\nsteps;win_rate\n0;0\n5000;0.125\n1000000;0.5\n",
    "decorated": "Trial 3,,\n,,\n,steps,win_rate\n,0,0\n,,\n,5000,.125\n,1e6,.5\n,Total,0.625\nEnd",
    "pandas": ",steps,win_rate\n0,1000000.0,0.5\n1,5000.0,0.125\n2,70.0,\n3,0.0,0\n",
    "units and inf": "steps,win_rate\n(count),(share)\n0,0\n9,inf\n5000,0.125\n1000000,0.5\n",
    "slips": "alg,steps,win_rate\nMine.,0,0\nmine,5000,0.125\nmine,\uff11000000,0.5\n",
    "spaces": "# steps win_rate\n0 0\n5000  0.125\n1000000 0.5\n",
}


def read(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "mine.csv").write_bytes(text.encode(encoding))
    return marl.compare(tmp_path / "mine.csv", **options)


@pytest.mark.parametrize("kind", SAVED)
def test_however_it_was_saved(tmp_path, kind):
    frame = read(tmp_path, SAVED[kind]).frame
    assert frame[["x", "value"]].values.tolist() == [[0, 0], [5000, 0.125], [1e6, 0.5]]
    assert set(zip(frame.alg, frame.metric, frame.x_unit, strict=True)) == {
        ("mine", "win_rate", "steps")
    }


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_windows_encodings(tmp_path, encoding):
    frame = read(tmp_path, "method,step,return\ncafé,1,-2\n", encoding).frame
    assert (frame.alg[0], frame.value[0]) == ("café", -2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps;return\n0;1\n5.000;2\n", "may mean 5 or 5000"),
        ("steps,return\n0,1\n5,oops\n9,3\n", "Line 3.*not a number"),
        ("steps,return\n0,1\n5,2,5\n", "Line 3 has more cells"),
        ("steps,return\n0,1\n0,2\n", "add a column 'seed'"),
        ("steps,return\n0,1\n,2\n", "Line 3 has no value"),
        ("seed,steps,return\n1,0,1\n,5,2\n", "Line 3 has no seed"),
        ("steps,return\n", "no rows"),
        ("step,frames,return\n1,4,0\n2,8,1\n", "which column is x: 'step', 'frames'"),
        ("step,return\n1,0\n11,1\n21,2\n2,5\n12,6\n22,7\n", "starts again on line 5"),
        ("seed,lr,step,return\n0,,1,0\n0,0.1,2,0\n1,0.2,1,0\n1,0.2,2,0\n", "'lr' tells runs apart"),
        ("step;return\n1;0,5\n2;0.25\n", "mixes decimal points and commas"),
        ("steps,win_rate\n1,0.2\n2,3\n3,0.4\n", "outside 0 to 1"),
    ],
)
def test_doubtful_files_are_refused(tmp_path, text, message):
    with pytest.raises(marl.UserError, match=message):
        read(tmp_path, text)


def test_without_a_header_the_unit_is_unknown_until_stated(tmp_path):
    result = read(tmp_path, "0,0.1\n10,0.9\n")
    assert result.frame[["x", "value", "x_unit"]].values.tolist()[0] == [0, 0.1, "unknown"]
    assert result.figure().axes[0].get_xlabel() == "x (unit unknown)"
    row = read(tmp_path, "0,0.1\n10,0.9\n", x_unit="episodes", metric="win_rate").table.iloc[0]
    assert (row.x_unit, row.metric, row.final) == ("episodes", "win_rate", 0.9)


def test_seeds_in_rows_columns_or_file_names(tmp_path):
    (tmp_path / "long.csv").write_text("seed,step,value\n0,5,1\n1,5,3\n")
    (tmp_path / "wide.csv").write_text("step,seed 0,seed 1\n5,1,3\n")
    (tmp_path / "apart_seed0.csv").write_text("Wall time,Step,Value\n1.7e9,5,1\n")
    (tmp_path / "apart_seed1.csv").write_text("Wall time,Step,Value\n1.7e9,5,3\n")
    table = marl.compare(tmp_path).table
    assert table[["label", "seeds", "final"]].values.tolist() == [
        [label, 2, 2] for label in ("apart", "long", "wide")
    ]


@pytest.mark.parametrize("title", ["", "My results,,\n", "Task,3m,\n"])
def test_bare_numbers_may_head_the_columns_of_seeds(tmp_path, title):
    table = read(tmp_path, title + "steps,0,1\n5,1,3\n").table
    assert table[["seeds", "final"]].values.tolist() == [[2, 2]]


def scores(result):
    return {row.label: (row.seeds, round(row.final, 6)) for row in result.table.itertuples()}


def test_rows_that_a_column_tells_apart_are_never_joined_unasked(tmp_path):
    rows = "train,1,0\ntest,2,9\ntrain,3,0\ntest,4,9\n"
    with pytest.raises(marl.UserError, match=r"differ in 'Split'.*--group-by split"):
        read(tmp_path, "Split,steps,return\n" + rows)
    apart = read(tmp_path, "Split,steps,return\n" + rows, group_by="Split")
    assert scores(apart) == {"mine (split=test)": (1, 9), "mine (split=train)": (1, 0)}
    assert len(read(tmp_path, "Split,steps,return\n" + rows, ignore="split").frame) == 4
    assert len(read(tmp_path, "stage,steps,return\na,1,0\na,2,9\nb,3,9\nb,4,9\n").frame) == 4
    with pytest.raises(marl.UserError, match="no table that was read has such a column"):
        read(tmp_path, SAVED["plain"], group_by="absent")


LAYOUTS = {
    "a setting over the same seeds": (
        "alg,seed,clip,steps,win_rate\na,0,1,0,0\na,0,2,0,0\na,0,1,9,0.9\na,0,2,9,0.1\n",
        {"a (clip=1)": (1, 0.9), "a (clip=2)": (1, 0.1)},
    ),
    "a setting with one row a run": (
        "seed,lr,steps,win_rate\n0,1E-01,9,0.9\n1,0.2,9,0.1\n",
        {"mine (lr=0.1)": (1, 0.9), "mine (lr=0.2)": (1, 0.1)},
    ),
    "a schedule and a flag are no settings": (
        "steps,lr,done,return\n1,0.2,0,1\n2,0.2,1,2\n3,0.1,0,3\n4,0.1,1,4\n",
        {"mine": (1, 4)},
    ),
    "runs named after their methods": (
        "run,step,reward\nqmix-1,5,1\nqmix-2,5,3\nvdn-1,5,7\n",
        {"qmix": (2, 2), "vdn": (1, 7)},
    ),
    "methods and seeds in titles": (
        "steps,ours_seed0,ours_seed1,base_seed0\n5,1,3,7\n",
        {"ours": (2, 2), "base": (1, 7)},
    ),
    "methods with spreads": (
        "steps,QMIX_mean,QMIX_std,Ours_mean,Ours_std\n5,1,0.1,3,0.2\n",
        {"QMIX": (1, 1), "Ours": (1, 3)},
    ),
    "methods before the metric": (
        "steps,QMIX win rate,VDN win rate\n5,0.5,0.25\n",
        {"QMIX": (1, 0.5), "VDN": (1, 0.25)},
    ),
    "seeds with their mean": ("steps,seed_0,seed_1,mean\n5,1,3,2\n", {"mine": (2, 2)}),
    "lengths that rise for a while": (
        "episode,steps,total_steps,reward\n1,10,10,1\n2,30,40,2\n3,20,60,3\n",
        {"mine": (1, 3)},
    ),
    "a metric in each row": (
        "step,metric,value\n5,loss,9\n5,eval/win_rate,0.5\n",
        {"mine": (1, 0.5)},
    ),
    "evaluations beside training": ("step,reward,eval_reward\n5,1,2\n", {"mine": (1, 2)}),
}


@pytest.mark.parametrize("kind", LAYOUTS)
def test_layouts(tmp_path, kind):
    text, expected = LAYOUTS[kind]
    assert scores(read(tmp_path, text)) == expected


def test_options_settle_what_is_unclear(tmp_path):
    text = "fps,Samples,ours,base\n9,10,1,2\n7,20,3,4\n"
    with pytest.raises(marl.UserError, match=r"which column is x: 'fps'.*--x-column"):
        read(tmp_path, text)
    with pytest.raises(marl.UserError, match=r"which figure.*ours, base.*--group-by columns"):
        read(tmp_path, text, x_column="samples")
    result = read(tmp_path, text, x_column="Samples", metric="base", x_unit="steps")
    assert result.frame[["x", "value", "x_unit"]].values.tolist()[-1] == [20, 4, "steps"]
    result = read(tmp_path, text, x_column="Samples", group_by="columns")
    assert scores(result) == {"base": (1, 4), "fps": (1, 7), "ours": (1, 3)}
    with pytest.raises(marl.UserError, match="Did you mean 'Samples'"):
        read(tmp_path, text, x_column="sample")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("maze/ours/log_1 maze/ours/log_2", {("maze", "ours"): 2}),
        ("maze/ours/seed_1/progress maze/ours/seed_2/progress", {("maze", "ours"): 2}),
        ("qmix/maze/0/eval qmix/maze/1/eval", {("maze", "qmix"): 2}),
        ("maze/seed_1/qmix maze/seed_2/qmix", {("maze", "qmix"): 2}),
        ("maze/qmix/qmix_seed1 maze/qmix/qmix_seed2", {("maze", "qmix"): 2}),
        ("maze/vdn/curve maze/ours/curve", {("maze", "vdn"): 1, ("maze", "ours"): 1}),
        ("3m/ours_seed1 3m/ours_seed2 3m/vdn", {("3m", "ours"): 2, ("3m", "vdn"): 1}),
        ("a/vdn/train a/vdn/eval", {("a", "vdn (file=eval)"): 1, ("a", "vdn (file=train)"): 1}),
    ],
)
def test_paths_name_what_the_table_does_not(tmp_path, files, expected):
    for index, name in enumerate(files.split()):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.csv").write_text(f"step,reward\n5,{index}\n")
    assert groups(tmp_path) == expected


def test_a_seed_without_values_is_named_rather_than_lost(tmp_path):
    (tmp_path / "wide.csv").write_text("steps,seed_0,seed_1\n5,1,\n9,2,\n")
    (tmp_path / "mine_seed0.csv").write_text("steps,return\n")
    (tmp_path / "mine_seed1.csv").write_text("")
    (tmp_path / "notes.csv").write_text("")
    skipped = [path.removeprefix(str(tmp_path))[1:] for path, _ in marl.compare(tmp_path).skipped]
    assert skipped == ["mine_seed0.csv", "mine_seed1.csv", "wide.csv#seed_1"]


@pytest.mark.parametrize(
    "text",
    [
        "steps;seconds;loss\r\n0;0;\r\n1.000;1,5;0,25\r\n2.000;3;0,125\r\n;;\r\n",
        "My run\n\nsteps\tloss\n0\t\n1000\t0.25\n2000\t0.125\n",
        'steps, loss\n0,\n"1,000", 0.25\n"2,000", 0.125\n,\n',
        "steps,loss,seconds\n0,,0\n1000,0.25,1\n2000,0.125,2\n3000,0.",
    ],
)
def test_a_runs_metrics_survive_a_spreadsheet(tmp_path, text):
    (own_run(tmp_path) / "metrics.csv").write_text(text)
    frame = marl.compare(tmp_path, metric="loss").frame
    assert frame[["x", "value"]].values.tolist() == [[1000, 0.25], [2000, 0.125]]


def test_files_of_too_many_values_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("marl.analysis.readers.spreadsheet.MAX_CELLS", 5)
    monkeypatch.setattr("marl.analysis.readers.values.MAX_JSON_VALUES", 5)
    with pytest.raises(marl.UserError, match="limit of 5 cells"):
        read(tmp_path, SAVED["plain"])
    (tmp_path / "many.json").write_text("[[], [], [], []]")
    with pytest.raises(marl.UserError, match="limit of 5 values"):
        marl.compare(tmp_path / "many.json")
