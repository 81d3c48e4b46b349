"""Other frameworks, each installed from PyPI into an environment of its own."""

import subprocess
import sys
from pathlib import Path

ZOO_NEEDS = (
    "torch==2.13.0 numpy<2 setuptools<81 pettingzoo==1.24.3 gymnasium matplotlib PyYAML sacred "
    "tensorboard-logger pandas scikit-learn tqdm rich seaborn rware lbforaging pygame scipy dill "
    "wandb opencv-python-headless"
)
INSTALLS = {
    "jaxmarl": ["jaxmarl==0.2.0"],
    "jaxmarl-cuda": ["jaxmarl==0.2.0 jax[cuda13]"],
    # Its declared dependencies include gigabytes that QMIX on lbforaging never imports.
    "pymarlzooplus": [ZOO_NEEDS, "--no-deps pymarlzooplus==1.1.0"],
}


def peer_python(name: str, root: Path) -> Path:
    """Return the peer's interpreter, installing it under `root` on first use."""
    home = root.resolve() / name
    python, stamp = home / "bin" / "python", home / "installed"
    if not stamp.exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        for line in INSTALLS[name]:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *line.split()], check=True)
        stamp.touch()
    return python
