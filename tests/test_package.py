import os
import subprocess
import sys
import zipfile

import pytest

from rctlib.support import files


def test_a_wheel_builds_the_book_outside_the_checkout(tmp_path):
    pytest.importorskip("build"), pytest.importorskip("hatchling")
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, files.PROJECT], check=True
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site := tmp_path / "site")
    environment = os.environ | {"PYTHONPATH": str(site), "RCT_DATA": str(tmp_path / "none")}
    script = f"from rctlib import cli; assert cli.__file__.startswith({str(site)!r}); cli.main()"
    subprocess.run([sys.executable, "-c", script, "book", "--out", "html"], cwd=tmp_path, env=environment, check=True)
    assert "verdict reproduced" in (tmp_path / "html" / "book" / "index.html").read_text("utf-8")
    assert not list(site.rglob("*.ipynb"))
