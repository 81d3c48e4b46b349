import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def test_a_wheel_trains_outside_the_checkout_without_writing_to_its_install_folder(tmp_path):
    source, site, work = tmp_path / "source", tmp_path / "site", tmp_path / "my work"
    shutil.copytree(ROOT / "marl", source / "marl", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "runners", source / "runners")
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next((source / "dist").glob("*.whl"))) as wheel:
        wheel.extractall(site)
    installed = sorted(site.rglob("*"))
    assert sorted(path.name.split("-")[0] for path in site.iterdir()) == ["coop_marl", "marl"]
    assert files(site / "marl") == files(source / "marl"), "the maps and units are in the wheel"

    work.mkdir()
    cache = tmp_path / "cache"
    environment = os.environ | {
        "PYTHONPATH": str(site),
        "PYTHONDONTWRITEBYTECODE": "1",
        "NUMBA_CACHE_DIR": str(cache),
    }
    script = "import marl; print(marl.__file__); from marl.cli.main import main; main()"
    train = ["train", "--env=game:two_step", "--alg=qmix", "--steps=1"]  # little to compile
    command = [sys.executable, "-c", script, *train]
    done = subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(str(site))
    record = json.loads((work / "results/game-two_step/qmix/seed-0/run.json").read_text())
    assert record["status"] == "finished"
    assert sorted(site.rglob("*")) == installed
    assert list(cache.rglob("*.nbi")), "compiled code is kept for the next run"
